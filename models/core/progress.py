"""Progress bars, on standard error."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def track(items: Iterable[T], what: str, total: int | None = None) -> Iterable[T]:
    """The same kind of bar that the model hub draws for downloads."""
    return tqdm(items, desc=what, total=total, mininterval=1, dynamic_ncols=True)
