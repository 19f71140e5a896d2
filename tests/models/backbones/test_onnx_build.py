import os
import subprocess
import sys

import psutil

from oddframe.models.core.settings import DEFAULT_BACKBONE
from support.programs import wait_for
from support.scenes import loaded_engine


def test_the_build_ends_with_the_process_that_started_it(tmp_path):
    loaded_engine()
    code = (
        "import sys, pathlib; from oddframe.models.backbones import xclip_onnx\n"
        "from oddframe.models.backbones.xclip_weights import find_weights\n"
        "xclip_onnx.cache_folder = lambda: pathlib.Path(sys.argv[1])\n"
        "xclip_onnx.OnnxTower(find_weights(sys.argv[2]))"
    )
    command = [sys.executable, "-c", code, os.fspath(tmp_path), DEFAULT_BACKBONE]

    with subprocess.Popen(command, stderr=subprocess.PIPE) as parent:
        children = psutil.Process(parent.pid).children
        wait_for(lambda: any(str(tmp_path) in " ".join(c.cmdline()) for c in children()), 120)
        parent.terminate()
        # The build shares this pipe, so it ends only when both have gone.
        said = parent.stderr.read()

    assert b"Traceback" not in said
    assert [path.name for path in tmp_path.iterdir() if path.suffix != ".lock"] == []
