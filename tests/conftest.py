import pytest

# Before any test imports ONNX Runtime, whose reports to its maker this switches off.
import oddframe.models  # noqa: F401
from oddframe.service.discovery import multicast
from oddframe.service.runtime.clock import CLOCK


@pytest.fixture(autouse=True, scope="module")
def _new_clock():
    """The process's clock remembers every database that it has resumed from."""
    CLOCK.__init__()


@pytest.fixture(autouse=True, scope="session")
def _no_multicast():
    """No test probes this machine's network. See `support.namespace` for those that search."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(multicast, "interfaces", list)
        yield
