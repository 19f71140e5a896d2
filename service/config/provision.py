"""`python -m oddframe.service.config.provision FILE...` fills missing files with random secrets.

Compose runs it before the other services. They run as different users, so the files are readable
by all, and each lies in a volume that only the services that need it mount.
"""

import sys
from pathlib import Path

from oddframe.service.config.tokens import generate_secret

if __name__ == "__main__":
    for name in sys.argv[1:]:
        generate_secret(Path(name), mode=0o644)
