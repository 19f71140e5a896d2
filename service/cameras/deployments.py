"""The uploaded checkpoints, and giving them to cameras of any origin."""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import RLock

from oddframe.models.checkpoints.checkpoint import CheckpointBundle, Manifest
from oddframe.models.core.errors import UserError, suggest
from oddframe.service.bus.base import Bus
from oddframe.service.bus.messages import InferenceReport
from oddframe.service.bus.requests import CheckpointRequest
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.config.camera import (
    MAX_DETECTORS,
    Assignment,
    detector_names,
    with_fallbacks,
)
from oddframe.service.runtime.errors import Conflict, NotFound
from oddframe.service.store.checkpoints import CheckpointStore, Upload
from oddframe.service.store.database import StoreError

Deployment = tuple[Assignment, ...]
History = tuple[Deployment, ...]

# A checkpoint, and three that came before it.
_DEPTH = 4

MAX_UPLOADS = 4096
MAX_ROLLBACKS = 20
# It goes out with every score.
_MAX_LABEL_CHARS = 200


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


def _known(replaces: str, live: list[Assignment], configured: Collection[str]) -> str:
    """A deployed one comes back with its version, which tells it from a configured one."""
    deployed = [each.checkpoint for each in live]
    if replaces in (known := [*configured, *deployed]):
        return replaces
    if versions := [each for each in deployed if name_of(each) == replaces]:
        return versions[0]
    raise UserError(f"it has no detector {replaces} to replace; {suggest(replaces, known)}")


class Deployments:
    """Keeps the uploaded checkpoints, and changes which of them each camera has.

    `reports` gives the latest from inference, and `report_of` a camera's if it is current.
    `unreadable` says, by digest, why a checkpoint that a worker wants cannot be sent.
    """

    def __init__(
        self,
        store: CheckpointStore,
        cameras: CameraRegistry,
        reports: Callable[[], list[InferenceReport]],
        report_of: Callable[[str], InferenceReport | None],
    ) -> None:
        self.unreadable: dict[str, str] = {}
        self._store = store
        self._cameras = cameras
        self._reports = reports
        self._report_of = report_of
        self._lock = RLock()
        self._uploads = store.uploads()

    def uploads(self) -> list[Upload]:
        return self._uploads

    def get(self, id: str) -> Upload:
        """A name alone means its latest version."""
        for upload in reversed(self._uploads):
            if id.lower() in (upload.id.lower(), upload.name.lower()):
                return upload
        raise NotFound("there is no such checkpoint; check its name and version")

    def users(self, upload: Upload) -> list[str]:
        """The cameras that have it, or run it until its successor does."""
        return [camera for camera in self._cameras.ids() if upload.id in self._in_use(camera)]

    def upload(self, name: str, bundle: CheckpointBundle) -> tuple[Upload, bool]:
        """Also says whether it is new: the same files as the latest version are that version."""
        manifest = _vetted(name, bundle)
        self._check_backbone(name, manifest)
        with self._lock:
            versions = [each for each in self._uploads if each.name.lower() == name.lower()]
            if versions and versions[-1].digest == bundle.digest():
                self._store.put_file(bundle)
                return versions[-1], False
            if len(self._uploads) >= MAX_UPLOADS:
                raise Conflict(f"there are {MAX_UPLOADS} checkpoints, the limit; delete some")
            upload = self._store.add(name, bundle, manifest)
            self._uploads = sorted([*self._uploads, upload], key=lambda u: (u.name, u.version))
            return upload, True

    def delete(self, id: str) -> None:
        """No camera can then be rolled back to it."""
        with self._lock:
            upload = self.get(id)
            if "@" not in id:
                raise UserError(f"give the version to delete, such as {upload.id}")
            if users := self.users(upload):
                raise Conflict(f"{upload.id} is in use on {', '.join(users)}; withdraw it first")
            records = self._cameras.records()
            self._cameras.set_deployments(
                {id: _purged(record.deployments, upload.id) for id, record in records.items()}
            )
            self._store.remove(upload)
            self._uploads = [each for each in self._uploads if each is not upload]

    def deploy(self, id: str, cameras: Sequence[str], shadow: bool, replaces: str | None) -> Upload:
        """To all the cameras, or to none."""
        with self._lock:
            upload = self.get(id)
            self._check_backbone(upload.id, upload.manifest)
            self._store.archive(upload)
            new = Assignment(
                checkpoint=upload.id, digest=upload.digest, shadow=shadow, replaces=replaces
            )
            self._advance({camera: self._assigned(camera, new) for camera in cameras})
            return upload

    def withdraw(self, camera: str, id: str) -> None:
        """A name alone means all its versions."""
        with self._lock:
            kept = tuple(
                each
                for each in self._history(camera)[-1]
                if id.lower() not in (each.checkpoint.lower(), name_of(each.checkpoint).lower())
            )
            if kept == self._history(camera)[-1]:
                raise NotFound("the camera has no such checkpoint; check which are deployed to it")
            self._advance({camera: kept})

    def roll_back(self, camera: str) -> None:
        with self._lock:
            if len(self._history(camera)) == 1:
                raise Conflict(f"{camera} has no deployment left to roll back")
            self._cameras.set_deployments({camera: self._history(camera)[:-1]})

    def send_wanted(self, bus: Bus) -> None:
        """Workers ask for what they lack, so Redis holds a checkpoint only for the hand-over."""
        uploads, unreadable = {upload.digest: upload for upload in self._uploads}, {}
        for request in bus.requests.unanswered(CheckpointRequest):
            if upload := uploads.get(request.digest):
                try:
                    bus.requests.answer(request, self._store.archive(upload))
                except UserError as error:
                    unreadable[request.digest] = str(error)
        self.unreadable = unreadable

    def _history(self, camera: str) -> History:
        return self._cameras.get(camera).record.deployments

    def _in_use(self, camera: str) -> set[str]:
        report = self._report_of(camera)
        deployed, standing_in = self._history(camera)[-1], report.detectors if report else ()
        fallbacks = {each.checkpoint for each in with_fallbacks(deployed)}
        return {each.checkpoint for each in deployed} | (fallbacks & {d.name for d in standing_in})

    def _assigned(self, camera: str, new: Assignment) -> Deployment:
        if (entry := self._cameras.find(camera)) is None:
            ids = self._cameras.ids()
            remedy = suggest(camera, ids) if ids else "add it first"
            raise NotFound(f"there is no camera {camera}; {remedy}")
        configured = detector_names(entry.camera.detectors) if entry.camera else []
        try:
            return assigned(self._history(camera)[-1], new, configured)
        except UserError as error:
            raise UserError(f"camera {camera}: {error}") from None

    def _advance(self, deployments: Mapping[str, Deployment]) -> None:
        self._cameras.set_deployments(
            {
                camera: (*self._history(camera)[-MAX_ROLLBACKS:], deployment)
                for camera, deployment in deployments.items()
                if deployment != self._history(camera)[-1]
            }
        )

    def _check_backbone(self, name: str, manifest: Manifest) -> None:
        loaded = {report.backbone for report in self._reports() if report.backbone}
        if manifest.backbone and loaded and manifest.backbone.fingerprint not in loaded:
            raise UserError(
                f"{name} was trained on another backbone ({manifest.backbone.name}, "
                f"{manifest.backbone.fingerprint}) than the one that inference has loaded "
                f"({', '.join(loaded)}); train it again with that one, or change `backbone`"
            )


def _purged(history: History, checkpoint: str) -> History:
    steps = [step for step in history if all(each.checkpoint != checkpoint for each in step)]
    cleaned = (without(step, checkpoint) for step in steps)
    return tuple(step for step, _ in groupby(cleaned)) or ((),)


def _vetted(name: str, bundle: CheckpointBundle) -> Manifest:
    from oddframe.models.detectors.vetting import vet

    try:
        with TemporaryDirectory() as parent:
            bundle.write(Path(parent, name))
            try:
                manifest = vet(Path(parent, name))
            except UserError as error:
                raise UserError(str(error).replace(f"{parent}/", "")) from None
    except OSError as error:
        raise StoreError(f"the upload cannot be unpacked to check it: {error.strerror}") from None
    if len(manifest.label) > _MAX_LABEL_CHARS:
        raise UserError(f"the label of {name} is over {_MAX_LABEL_CHARS} characters; shorten it")
    return manifest
