"""Cameras as JSON that is safe to keep in Redis."""

import hashlib
import json
from base64 import urlsafe_b64encode
from collections.abc import Sequence
from typing import Any

from cryptography.fernet import Fernet, InvalidToken

from oddframe.service.config.camera import Camera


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
        login = {
            "url": camera.url.get_secret_value(),
            "username": camera.username,
            "password": camera.password.get_secret_value() if camera.password else None,
        }
        fields = camera.model_dump(mode="json", exclude=set(login)) | {"url": camera.display}
        if (
            camera.display != camera.url.get_secret_value().strip()
            or camera.username
            or camera.password
        ):
            fields["login"] = self._fernet.encrypt(json.dumps(login).encode()).decode()
        return fields

    def _unseal(self, fields: dict[str, Any]) -> Camera:
        if "login" in fields:
            try:
                fields |= json.loads(self._fernet.decrypt(fields.pop("login")))
            except InvalidToken:
                fields["sealed"] = True
        return Camera(**fields)
