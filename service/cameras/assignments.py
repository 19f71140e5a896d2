"""What giving a checkpoint to a camera does to those that it already has."""

from collections.abc import Collection, Iterator

from oddframe.models.core.errors import UserError
from oddframe.service.bus.messages import Assignment
from oddframe.service.config.camera import MAX_DETECTORS, suggest

Deployment = tuple[Assignment, ...]

# A checkpoint, and three that came before it.
_DEPTH = 4


def name_of(checkpoint: str) -> str:
    """Without its version."""
    return checkpoint.partition("@")[0]


def assigned(before: Deployment, new: Assignment, configured: Collection[str]) -> Deployment:
    """A name has one live version and one in shadow, and a detector has one stand-in.

    `configured` names the camera's own detectors.
    """
    if new.checkpoint in configured:
        raise UserError(f"its config has a detector called {new.checkpoint}; use another name")
    kin = [each for each in before if name_of(each.checkpoint) == name_of(new.checkpoint)]
    same = next((each for each in kin if each.checkpoint == new.checkpoint), None)
    live = [each for each in before if not each.shadow and each is not same]
    if new.replaces is None and same and (new.shadow or not same.shadow):
        replaces = same.replaces
    elif new.replaces is None:
        # Its own place first, then that of the live version of its name.
        heirs = sorted(kin, key=lambda each: (each is not same, each.shadow))
        replaces = next((each.replaces for each in heirs if each.replaces), None)
    else:
        replaces = _known(new.replaces, live, configured)

    if new.shadow:
        displaced = [each for each in kin if each.shadow]
    else:
        named = []
        if replaces and replaces not in configured and "@" in replaces:
            # It may have had a new version since this one went into shadow.
            named = [each for each in live if name_of(each.checkpoint) == name_of(replaces)]
            replaces = named[0].replaces if named else None
        displaced = [
            each for each in live if each in kin + named or (replaces and each.replaces == replaces)
        ]
    inherited = same.fallback if same and same.shadow == new.shadow else ()
    fallback = (*(each for each in displaced if each is not same), *inherited)
    new = new.model_copy(
        update={"replaces": replaces, "fallback": without(fallback, new.checkpoint, _DEPTH - 1)}
    )
    kept = [each for each in before if each is same or each not in displaced]
    after = tuple(new if each is same else each for each in kept) + (() if same else (new,))
    if len(after) > MAX_DETECTORS:
        raise UserError(f"it has {MAX_DETECTORS} deployed checkpoints, the limit; withdraw one")
    return after


def without(deployment: Deployment, checkpoint: str, depth: int = _DEPTH) -> Deployment:
    """With no trace of a checkpoint, and no fallback deeper than `depth`."""
    return tuple(
        each.model_copy(update={"fallback": without(each.fallback, checkpoint, depth - 1)})
        for each in deployment
        if each.checkpoint != checkpoint and depth > 0
    )


def with_fallbacks(deployment: Deployment) -> Iterator[Assignment]:
    for each in deployment:
        yield each
        yield from with_fallbacks(each.fallback)


def _known(replaces: str, live: list[Assignment], configured: Collection[str]) -> str:
    """A deployed one comes back with its version, which tells it from a configured one."""
    deployed = [each.checkpoint for each in live]
    if replaces in (known := [*configured, *deployed]):
        return replaces
    if versions := [each for each in deployed if name_of(each) == replaces]:
        return versions[0]
    raise UserError(f"it has no detector {replaces} to replace; {suggest(replaces, known)}")
