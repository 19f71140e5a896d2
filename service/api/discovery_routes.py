"""/api/v1/discovery: find ONVIF devices, ask the chosen ones for their cameras, and add those."""

import secrets
from collections import deque
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import APIRouter, Response
from pydantic import BaseModel, ConfigDict, Field

from oddframe.service.access.control import AccessControl
from oddframe.service.alerts.health import HealthTracker
from oddframe.service.api.auth import Admin
from oddframe.service.api.errors import TOO_LARGE, refusals
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.config.source import MAX_LENGTH
from oddframe.service.discovery.address import MAX_DEVICES, parse_addresses
from oddframe.service.importing.preview import ProposedCamera, preview
from oddframe.service.importing.proposal import Proposal
from oddframe.service.runtime.errors import NotFound
from oddframe.service.runtime.request_limit import RequestLimit

MAX_AT_ONCE = 2
_KEPT_ANSWERS = 8

Text = Annotated[str, Field(max_length=MAX_LENGTH)]


class FoundDevice(BaseModel):
    """A device that answered the search. Anything on the network can claim any name."""

    address: str
    name: str
    model: str
    cameras: int = Field(description="How many cameras on its host are added already.")


class FoundDevices(BaseModel):
    """The result of a search."""

    devices: list[FoundDevice]
    more: bool = Field(description=f"Whether over {MAX_DEVICES} answered, and some are left out.")


class DeviceLogin(BaseModel):
    """The devices that may be sent a login, and that login."""

    model_config = ConfigDict(extra="forbid")

    addresses: list[Text] = Field(
        min_length=1, max_length=MAX_DEVICES, description="Each like `192.168.1.20:8000`."
    )
    username: Text = ""
    password: Text = Field(default="", repr=False, json_schema_extra={"writeOnly": True})


class FoundCamera(ProposedCamera):
    """A camera, or a recorder's channel, with its best stream."""

    key: str = Field(description="Stands for its whole URL and its login, which stay here.")


class FailedDevice(BaseModel):
    """A device that gave no camera."""

    address: str
    problem: str


class FoundCameras(BaseModel):
    """What the chosen devices answered."""

    cameras: list[FoundCamera]
    failures: list[FailedDevice]


class AddedCamera(BaseModel):
    """A found camera that is added."""

    id: str


def discovery_routes(
    cameras: CameraRegistry, health: HealthTracker, access: AccessControl
) -> APIRouter:
    router = APIRouter(prefix="/discovery", tags=["cameras"])
    limit = RequestLimit(MAX_AT_ONCE, "searches for cameras")
    kept: deque[dict[str, tuple[str, Proposal]]] = deque(maxlen=_KEPT_ANSWERS)

    def known() -> dict[str, str]:
        return {each.id: each.view for each in cameras.for_workers() if "://" in each.view}

    @router.post("/devices", summary="Search for ONVIF devices", responses=refusals(429))
    def find_devices(who: Admin) -> FoundDevices:
        """Sends a multicast probe, with no login, on each network of the API's machine."""
        from oddframe.service.discovery import multicast

        with limit:
            access.audit(who, "camera.discover", "")
            found, more = multicast.find_devices()
        hosts = [urlsplit(url).hostname for url in known().values()]
        devices = [
            FoundDevice(
                address=str(each.address),
                name=each.name,
                model=each.model,
                cameras=hosts.count(each.address.host),
            )
            for each in found
        ]
        return FoundDevices(devices=devices, more=more)

    @router.post(
        "/cameras",
        summary="Ask ONVIF devices for their cameras",
        responses=refusals(400, 429) | TOO_LARGE,
    )
    def ask_devices(body: DeviceLogin, who: Admin) -> FoundCameras:
        """Adds nothing. A refused login is not repeated. It takes up to 100 s."""
        from oddframe.service.discovery import asking
        from oddframe.service.discovery.connection import Login

        addresses = parse_addresses(body.addresses)
        with limit:
            hosts = ", ".join(f"{each.host}:{each.port}" for each in addresses)
            access.audit(who, "camera.ask", hosts)
            answers = asking.ask_devices(addresses, Login(body.username, body.password), known())
        found, held = [], {}
        shown = preview(answers.cameras, cameras)
        for proposal, present, camera in zip(answers.cameras, answers.present, shown, strict=True):
            camera.present = camera.present or present
            held[key := secrets.token_urlsafe(12)] = camera.id, proposal
            found.append(FoundCamera(key=key, **camera.model_dump()))
        kept.append(held)
        failures = [
            FailedDevice(address=str(address), problem=problem)
            for address, problem in answers.failures.items()
        ]
        return FoundCameras(cameras=found, failures=failures)

    @router.post(
        "/cameras/{key}",
        summary="Add a camera that was found",
        status_code=201,
        responses=refusals(404, 409),
    )
    def add_found_camera(key: str, response: Response, who: Admin) -> AddedCamera:
        """Keys last until a restart, or until devices have been asked eight more times."""
        held = next((each for each in kept.copy() if key in each), None)
        if held is None:
            raise NotFound("this list is out of date; log in to the devices again")
        id, proposal = held[key]
        cameras.add(id, proposal.fields())
        health.restart(id)
        access.audit(who, "camera.add", id, id)
        response.headers["Location"] = f"/api/v1/cameras/{id}"
        return AddedCamera(id=id)

    return router
