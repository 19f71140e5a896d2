import pytest

from oddframe.service.config.camera import Camera
from support.api import running_api


@pytest.fixture
def api(tmp_path):
    yard = Camera(id="yard", url="rtsp://admin:yard-secret@yard.test/1")
    with running_api(tmp_path, cameras={"yard": yard}) as api:
        yield api
