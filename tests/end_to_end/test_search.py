"""From real video to a found thing, with the real networks, through Redis."""

import json
import os
import signal
import time
from contextlib import ExitStack
from pathlib import Path

from support.data import footage
from support.programs import wait_for
from support.redis_server import redis_server
from support.search import search_model_folder
from support.service import serve


def test_a_red_car_is_found_and_a_forklift_is_not_also_after_the_models_process_is_killed(tmp_path):
    search_model_folder()
    camera = {"url": str(footage("field/normal/bridge.mp4")), "detectors": ["scene"]}
    (config := tmp_path / "site.yml").write_text(json.dumps({"cameras": {"bridge": camera}}))
    defaults = {"ODDFRAME_OBJECT_MODEL": None, "ODDFRAME_SEARCH_MODEL": None}

    def matches(sentence):
        time.sleep(0.5)
        reply = api.get("/api/v1/search", q=sentence, among="things")
        return reply.json()["matches"] if reply.is_success else None

    with ExitStack() as stack:
        shared = "--redis", stack.enter_context(redis_server()).url, "--role"
        stack.enter_context(serve(tmp_path, *shared, "ingest"))
        worker = stack.enter_context(serve(tmp_path, *shared, "inference", **defaults))
        api = stack.enter_context(serve(tmp_path, *shared, "api", "--config", config))
        api.wait_until("/api/v1/cameras")

        wait_for(lambda: matches("a red car"), 300)
        assert matches("a forklift") is False
        [found] = api.items("search", q="a red car", limit=1)
        assert found["object"] == "vehicle"
        assert api.get(found["thumbnail_url"]).content.startswith(b"\xff\xd8")

        lists = Path(f"/proc/{worker.process.pid}/task").glob("*/children")
        [child] = [int(pid) for each in lists for pid in each.read_text().split()]
        # A low priority counts only within one session, and Ctrl-C goes to a whole group.
        threads = [int(each.name) for each in Path(f"/proc/{child}/task").iterdir()]
        assert 19 in [os.getpriority(os.PRIO_PROCESS, each) for each in threads]
        assert os.getsid(child) == os.getsid(worker.process.pid)
        assert os.getpgid(child) != os.getpgid(worker.process.pid)
        os.kill(child, signal.SIGKILL)
        wait_for(lambda: matches("a horse") is False, 300)
