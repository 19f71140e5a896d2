"""Proposed cameras as a reply shows them, with no secret."""

from collections.abc import Sequence

from pydantic import BaseModel, Field

from oddframe.models.core.errors import UserError
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.importing.proposal import Proposal, stream_of, with_ids


class ProposedCamera(BaseModel):
    """A camera that could be added."""

    id: str = Field(description="One that no live camera has had.")
    name: str
    url: str = Field(description="Without secrets. Empty if it is not valid.")
    place: str = Field(description="Where it came from, such as `line 4`.")
    settings: list[str] = Field(description="The settings that come with it.")
    notes: list[str] = Field(description="What is left out, or should be checked.")
    problem: str = Field(description="Why it cannot be added, or empty.")
    present: str | None = Field(description="The id of a camera that has this address already.")


def preview(proposals: Sequence[Proposal], cameras: CameraRegistry) -> list[ProposedCamera]:
    """In the same order."""
    present = {stream_of(each.source()): each.id for each in cameras.for_workers() if each.display}
    # A camera that takes a recording's id starts from what the recording has learned.
    recordings = set(cameras.ids()) - set(cameras.live_ids())
    named = with_ids(proposals, cameras.records().keys() - recordings)
    shown = [_shown(each, present) for each in named]
    for camera in shown:
        if camera.id in recordings:
            camera.notes.append(f"it takes over the recording `{camera.id}` and what that learned")
    return shown


def _shown(proposal: Proposal, present: dict[object, str]) -> ProposedCamera:
    url, problem, same = "", proposal.obstacle, None
    if not proposal.variables:
        try:
            source = proposal.source()
            url, same = source.display, present.get(stream_of(source))
        except UserError as error:
            problem = problem or str(error)
    return ProposedCamera(
        id=proposal.id,
        name=proposal.name,
        url=url,
        place=proposal.place,
        settings=list(proposal.settings),
        notes=list(proposal.notes),
        problem=problem,
        present=same,
    )
