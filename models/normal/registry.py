"""Finds methods, planes and runners by their modules' names, and loads only the one asked for."""

import importlib
import pkgutil
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Literal, cast

from oddframe.models.errors import UserError

if TYPE_CHECKING:
    from oddframe.models.normal.method import Method

Shelf = Literal["methods", "planes", "runners"]


def names(shelf: Shelf) -> list[str]:
    modules = pkgutil.iter_modules([str(Path(__file__).parent / shelf)])
    return sorted(module.name.replace("_", "-") for module in modules)


def load(shelf: Shelf, name: str) -> ModuleType:
    """`name` may come from a checkpoint, so it can reach nothing but this shelf."""
    if name not in names(shelf):
        raise UserError(f"This oddframe has no {name!r} among its {shelf}. Upgrade oddframe.")
    return importlib.import_module(f"{__package__}.{shelf}.{name.replace('-', '_')}")


def method(name: str) -> "type[Method]":
    """Imports torch."""
    return cast("type[Method]", load("methods", name).Network)
