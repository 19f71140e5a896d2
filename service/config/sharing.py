"""`python -m oddframe.service.config.sharing SOURCE VIEW` shows a config's folder to the roles.

Compose runs it as root, in the roles' group. A config with passwords should have mode 0600, which
closes it to the roles' user. So VIEW gets a copy of each such file that only that group can read,
and a link to all else, so that paths in the config lead where they did.
"""

import shutil
import stat
import sys
from pathlib import Path

from oddframe.service.config.document import MAX_BYTES


def share(source: Path, view: Path) -> None:
    for old in view.iterdir():
        old.unlink()
    is_open = source.stat().st_mode & stat.S_IXOTH
    for path in source.iterdir():
        shown = view / path.name
        # A larger file is footage or a model, and would fill the volume.
        is_small = path.is_file() and path.stat().st_size <= MAX_BYTES
        if is_small and not (is_open and path.stat().st_mode & stat.S_IROTH):
            shown.touch(0o600)
            shutil.copyfile(path, shown)
            shown.chmod(0o640)
        else:
            shown.symlink_to(path)


if __name__ == "__main__":
    share(*map(Path, sys.argv[1:]))
