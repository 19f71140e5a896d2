"""What to look for in one camera or video."""

from collections.abc import Mapping
from dataclasses import dataclass, field

BUILT_IN_DETECTORS = ("scene", "events", "prompts")
DEFAULT_BACKBONE = "microsoft/xclip-base-patch32"
DEFAULT_PROMPTS = (
    "people fighting, punching and wrestling",
    "a fallen person",
    "a crowd running in panic",
)
MAX_PROMPTS = 32
MAX_PROMPT_CHARS = 200


@dataclass(frozen=True, slots=True)
class WatchSettings:
    """`detectors` holds built-in names and checkpoint folders; a folder goes by its last name.

    `thresholds` replaces a detector's own threshold, by name.
    """

    detectors: tuple[str, ...] = BUILT_IN_DETECTORS
    prompts: tuple[str, ...] = DEFAULT_PROMPTS
    thresholds: Mapping[str, float] = field(default_factory=dict)
