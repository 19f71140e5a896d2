"""What a method that reads whole pictures is shown of a clip."""

from typing import Any

from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from oddframe.models.features.observation import Observation
from oddframe.models.normal import registry
from oddframe.models.video.clip import CLIP_FRAMES, CLIP_MAX_SIDE

Size = tuple[int, int]
_MULTIPLE = 16


class View(BaseModel):
    """A window is the last `frames` of `planes`, `side` pixels along the picture's long side.

    One is scored every `hop` frames. A region of the error map is `region` of the long side wide.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    planes: str = "grey"
    frames: int = Field(default=1, ge=1, le=CLIP_FRAMES)
    side: int = Field(default=192, ge=_MULTIPLE, le=CLIP_MAX_SIDE)
    hop: int = Field(default=2, ge=1, le=4)
    region: float = Field(default=0.08, gt=0, le=1)

    def size_for(self, width: int, height: int) -> Size:
        """Width and height, near the picture's shape, that four halvings divide."""
        scale = self.side / max(width, height) / _MULTIPLE
        return max(2, round(width * scale)) * _MULTIPLE, max(2, round(height * scale)) * _MULTIPLE

    def read(self, seen: Observation, size: Size) -> NDArray[Any]:
        """float16 `(frames, channels, h, w)`, for the frames that no earlier clip has covered."""
        planes: NDArray[Any] = registry.load("planes", self.planes).read(seen, size)
        return planes[seen.clip.context :].astype("float16")
