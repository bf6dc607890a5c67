import signal
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import testbed  # noqa: F401 - it turns onnxruntime's telemetry off, before any test imports that


@pytest.fixture(scope="session")
def shared_data():
    """Measurement data that is kept beside the checkout and not in it."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("no shared data beside the checkout")
    return folder


@pytest.fixture
def quick():
    """Settings that make any scenario cheap to fly."""
    return {"duration_s": 3, "camera.width": 320, "camera.height": 240, "world.size_m": 250, "world.traffic": 3}


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Runs `testbed` in `tmp_path`, and gives its exit status, output and errors."""
    from testbed.cli import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["testbed", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return run


signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell starts a background job deaf to it
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
