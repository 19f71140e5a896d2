"""The API role's side of search."""

from oddframe.service.api.core import Core
from oddframe.service.runtime.loop import Loop
from oddframe.service.search.archive import Archive
from oddframe.service.search.finder import Finder
from oddframe.service.search.intake import Intake
from oddframe.service.search.masks import Masks
from oddframe.service.search.sentences import Sentences

TAKE_EVERY_S = 0.5


class Search:
    def __init__(self, core: Core) -> None:
        settings = core.settings
        self.archive = Archive(
            settings.data_dir / "search",
            retention_s=settings.search_retention_days * 86400,
            max_bytes=settings.search_max_gb * 1e9,
        )
        self.finder = Finder(self.archive, Sentences(core.bus))
        self.masks = Masks(core.directory, core.bus)
        self._intake = Intake(core, self.archive)
        self.loops = [Loop("keep clips for search", self._intake.take, TAKE_EVERY_S)]

    def problems(self) -> list[str]:
        return [*self.archive.refused[:1], *filter(None, [self._intake.problem])]

    def hear_alerts(self) -> None:
        """An alert's clips come like any others."""
