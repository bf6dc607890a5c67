"""The clients from PyPI, in the environments that .ci/setup-airsim.sh makes."""

import json
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.mark.parametrize(
    ("package", "dialect", "label"), [("airsim", "airsim", [106, 31, 92]), ("cosysairsim", "cosys", [92, 31, 106])]
)
def test_a_stock_client_takes_off_moves_and_fetches_pictures(serve, package, dialect, label):
    python = HERE.parents[1] / ".venv" / package / "bin" / "python"
    if not python.exists():
        pytest.skip("run .ci/setup-airsim.sh first")
    command = [python, "-I", HERE / "stock_flight.py", package, str(serve(dialect=dialect).port)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout.splitlines()[-1])
    assert found["take_off_z"] == pytest.approx(-2, abs=0.4)
    assert found["position"] == pytest.approx([2, -1, -20], abs=0.7)
    assert found["size"] == [160, 120, 160 * 120 * 3]
    assert found["depth_m"] == pytest.approx(5, abs=0.4)
    assert found["label"] == label
    assert bytes(found["png"]) == b"PNG"
    assert found["latitude"] == pytest.approx(47.641468 + 2 / 111_320, abs=1e-5)
