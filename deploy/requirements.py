"""Prints what the image installs: `python requirements.py cpu|gpu`, beside pyproject.toml.

On a CPU the networks run in ONNX Runtime, so that image leaves out torch and its gigabytes.
"""

import re
import sys
import tomllib
from pathlib import Path

TORCH = {"cpu": [], "gpu": ["torch==2.13.0"]}

if len(sys.argv) != 2 or sys.argv[1] not in TORCH:
    sys.exit("DEVICE must be cpu or gpu")
dependencies = tomllib.loads(Path("pyproject.toml").read_text())["project"]["dependencies"]
others = [line for line in dependencies if not re.match(r"torch\b", line)]
print(*others, *TORCH[sys.argv[1]], sep="\n")
