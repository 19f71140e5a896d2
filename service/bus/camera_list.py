"""The cameras as the API has resolved them, logins encrypted. A worker opens no other."""

import hashlib
import json
import logging
import math
import time
from base64 import urlsafe_b64encode
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

from cryptography.fernet import Fernet, InvalidToken

from oddframe.models.core.atomic import write_atomically
from oddframe.service.bus.base import Bus, BusError
from oddframe.service.config.camera import SEALED_PROBLEM, Camera
from oddframe.service.config.settings import Settings
from oddframe.service.config.source import tls_server
from oddframe.service.runtime.loop import Loop
from oddframe.service.runtime.roles import Readiness

FORMAT = 1
FILE_NAME = "cameras.json"
# An API that starts together with its workers may have new masks, so it gets time to speak.
WAIT_FOR_API_S = 10.0
WAITING = "waiting for the API's list of cameras; start the api role on the same Redis"
FROM_DISK = "using the list of cameras saved on this disk; start the api role on the same Redis"

log = logging.getLogger(__name__)


def login_of(camera: Camera) -> dict[str, str | None]:
    """The fields that a camera's own dump hides."""
    return {
        "url": camera.url.get_secret_value(),
        "username": camera.username,
        "password": camera.password.get_secret_value() if camera.password else None,
    }


class CameraEncryptor:
    """Encrypts each camera's login with a key derived from the token.

    The rest stays readable, so that inference needs no key, and a camera without a login works
    between roles that do not share a token.
    """

    def __init__(self, token: str) -> None:
        # A user may choose a short token; scrypt makes guessing it from a Redis dump slow.
        key = hashlib.scrypt(token.encode(), salt=b"oddframe cameras", n=2**14, r=8, p=1, dklen=32)
        self._fernet = Fernet(urlsafe_b64encode(key))

    def seal(self, cameras: Sequence[Camera]) -> str:
        return json.dumps([self._seal(camera) for camera in cameras])

    def unseal(self, text: str | bytes) -> list[Camera]:
        """A camera whose login cannot be opened comes back with `sealed` set."""
        return [self._unseal(fields) for fields in json.loads(text)]

    def _seal(self, camera: Camera) -> dict[str, Any]:
        login = login_of(camera)
        fields = camera.model_dump(mode="json", exclude=set(login)) | {"url": camera.display}
        url_has_secret = camera.display != camera.url.get_secret_value().strip()
        if url_has_secret or camera.username or camera.password:
            fields["login"] = self._fernet.encrypt(json.dumps(login).encode()).decode()
        return fields

    def _unseal(self, fields: dict[str, Any]) -> Camera:
        if "login" in fields:
            try:
                fields |= json.loads(self._fernet.decrypt(fields.pop("login")))
            except InvalidToken:
                fields["sealed"] = True
        return Camera(**fields)


class CameraListCache:
    """Holds the API's latest list of cameras. A worker also keeps it on its disk.

    `local` gives the list in a process that runs the API itself, where any copy could only be
    older. Readiness says whether the bus answers, and whether there is a list.
    """

    def __init__(
        self,
        settings: Settings,
        bus: Bus,
        token: str,
        local: Callable[[], list[Camera]] | None = None,
        wait_s: float = WAIT_FOR_API_S,
    ) -> None:
        self._settings, self._bus, self._local = settings, bus, local
        self._token = token
        self._path = settings.data_dir / FILE_NAME
        self._use_disk_at = time.monotonic() + wait_s
        self._heard: list[Camera] | None = None
        self._saved: list[Camera] | None = None
        self._cameras: list[Camera] = []
        self._readiness = Readiness(False, ("connecting",))
        self._loop = Loop("follow the API's cameras", self.refresh, 0.5)

    def cameras(self) -> list[Camera]:
        """The same list for as long as nothing changes."""
        return self._cameras

    def start(self) -> None:
        self._loop.start()

    def stop(self) -> None:
        self._loop.stop()

    def readiness(self) -> Readiness:
        return self._readiness

    def refresh(self) -> None:
        if self._local:
            self._use(self._local())
        try:
            published = self._bus.cameras()
        except BusError as error:
            self._readiness = Readiness(False, (str(error),))
            return
        readiness = Readiness(True) if self._local else self._follow(published)
        for problem in readiness.problems:
            if problem not in self._readiness.problems:
                log.log(logging.INFO if problem == WAITING else logging.ERROR, "%s", problem)
        self._readiness = readiness

    @cached_property
    def _encryptor(self) -> CameraEncryptor:
        return CameraEncryptor(self._token)

    def _follow(self, published: list[Camera] | None) -> Readiness:
        # An emptied Redis has no list for a moment, which removes no camera.
        self._heard = listed = self._heard if published is None else published
        if listed is None and self._saved is None and time.monotonic() >= self._use_disk_at:
            self._saved = self._load()
        if listed is None and (listed := self._saved) is None:
            return Readiness(False, (WAITING,))
        self._use([camera for camera in listed if not self._lacks_masks(camera)])
        problem = FROM_DISK if self._heard is None else self._save(listed)
        ignored = list(self._ignored(listed))
        sealed = [
            f"cannot open camera {camera.id}: {SEALED_PROBLEM}"
            for camera in listed
            if camera.sealed and self._settings.runs("ingest")
        ]
        # One that ignores all that it was given must not pass for healthy.
        ready = not ignored or len(ignored) < len(self._settings.cameras)
        return Readiness(ready, tuple(filter(None, (problem, *ignored, *sealed))))

    def _use(self, cameras: list[Camera]) -> None:
        if cameras != self._cameras:
            self._cameras = list(cameras)

    def _lacks_masks(self, camera: Camera) -> bool:
        """Whoever wrote a mask into this worker's config counts on it."""
        own = self._settings.cameras.get(camera.id)
        return own is not None and not set(own.privacy_masks) <= set(camera.privacy_masks)

    def _ignored(self, listed: list[Camera]) -> Iterator[str]:
        """The advice for each camera of this worker's config that it does not open."""
        by_id = {camera.id: camera for camera in listed}
        for id, own in self._settings.cameras.items():
            if id in by_id and self._lacks_masks(by_id[id]):
                yield (
                    f"camera {id}: this worker leaves it alone, because its config has a privacy "
                    "mask that the API lacks; give the API that mask, or take it out of this "
                    "worker's config and restart the worker"
                )
            elif self._heard is not None and (id not in by_id or by_id[id].display != own.display):
                yield (
                    f"camera {id}: it is ignored, because only the API defines cameras and it has "
                    "none with this id and URL; move it to the API's config and restart the API. "
                    "To keep it on this worker, give it `node: NAME`, and the worker --node NAME"
                )

    def _save(self, cameras: list[Camera]) -> str:
        """Returns what went wrong, if anything did."""
        if cameras != self._saved:
            content = {"format": FORMAT, "cameras": self._encryptor.seal(cameras)}
            try:
                # If the disk is full, no copy is safer than one that lacks the newest masks.
                self._saved = None
                self._path.unlink(missing_ok=True)
                write_atomically(self._path, json.dumps(content).encode())
            except OSError as error:
                return f"cannot save {self._path} ({error.strerror}); a restart will need the API"
            self._saved = cameras
        return ""

    def _load(self) -> list[Camera] | None:
        self._use_disk_at = math.inf
        try:
            content = json.loads(self._path.read_bytes())
            if content["format"] != FORMAT:
                raise ValueError
            cameras = self._encryptor.unseal(content["cameras"])
        except FileNotFoundError:
            return None
        except (OSError, ValueError, LookupError, TypeError):
            log.warning("%s is damaged or of another version; waiting for the API", self._path)
            return None
        # Only the API knows that a certificate seen now would be the camera's first.
        return [each for each in cameras if each.certificate or not tls_server(each.display)]
