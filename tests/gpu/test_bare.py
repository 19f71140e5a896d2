import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).parents[2]
# Without `site` the editable install is not found. None in `sys.modules` makes an import fail.
BARE_MACHINE = """
import importlib.util, runpy, sys
sys.path.append(sys.argv[1])
assert importlib.util.find_spec("oddframe") is None
sys.modules.update(dict.fromkeys(
    "av pydantic onnx onnxruntime pytest redis fastapi scipy sklearn threadpoolctl".split()
))

def offline(event, arguments):
    assert event not in ("socket.connect", "socket.getaddrinfo"), arguments

sys.addaudithook(offline)
sys.argv = ["benchmarks/gpu.py", "--device", "cpu", "--tiny", "--seconds", "0"]
runpy.run_path(sys.argv[0], run_name="__main__")
sys.argv = ["tests/gpu/test_parity.py"]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def test_the_benchmark_and_the_parity_test_run_from_a_bare_checkout(tmp_path):
    for folder in ("models", "benchmarks", "tests/gpu"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    command = [sys.executable, "-I", "-S", "-c", BARE_MACHINE, sysconfig.get_path("purelib")]
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}

    finished = subprocess.run(
        command, cwd=tmp_path, env=one_thread, capture_output=True, text=True, timeout=600
    )

    assert finished.returncode == 0, finished.stderr
    assert all(f"{mode:7}    32" in finished.stdout for mode in ("plain", "fused", "DETR"))
    assert "test_half_precision_follows_fp32) ... ok" in finished.stderr
