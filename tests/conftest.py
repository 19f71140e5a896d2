import pytest

# Before any test imports ONNX Runtime, whose reports to its maker this switches off.
import oddframe.models  # noqa: F401
from oddframe.service.runtime.clock import CLOCK


@pytest.fixture(autouse=True, scope="module")
def _new_clock():
    """The process's clock remembers every database that it has resumed from."""
    CLOCK.__init__()
