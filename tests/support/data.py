"""Real footage, which is not part of the repository."""

import os
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]
DATA = Path(os.environ.get("FOOTAGE_DIR", REPOSITORY.parent / "shared" / "data"))


def footage(name):
    path = DATA / name
    if not path.exists():
        pytest.skip(f"needs the real footage {name}; set FOOTAGE_DIR (docs/architecture.md)")
    return path
