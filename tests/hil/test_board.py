"""Against a stand-in for a Jetson's files."""

import os
from pathlib import Path

from testbed.hil.board import Board
from testbed.hil.messages import Reading


def test_identity(jetson):
    facts = Board(jetson).identity()
    assert facts["name"] == "NVIDIA Jetson Orin Nano Developer Kit"
    assert (facts["JetPack"], facts["power mode"]) == ("6 (L4T 36.4.3)", "7W (mode 1)")
    assert facts["clocks"] == "scale with load"
    (jetson / "sys/class/devfreq/17000000.gpu/min_freq").write_text("408000000")
    assert Board(jetson).identity()["clocks"] == "pinned"


def test_sensors(jetson):
    gauges = {"CPU clock MHz": 960, "GPU clock MHz": 306, "GPU load %": 37.2, "temperature °C": 99.5}
    assert Board(jetson).read() == Reading(gauges | {"power VDD_IN W": 6.5}, ["heat (cpufreq-cpu0)"])


def test_over_current_counts_only_when_it_is_new(jetson):
    (jetson / "sys/class/thermal/cooling_device0/cur_state").write_text("0")
    board = Board(jetson)
    assert board.read().throttled_by == []
    (jetson / "sys/class/hwmon/hwmon3/oc3_event_cnt").write_text("13")
    assert [board.read().throttled_by for _ in range(2)] == [["over-current"], []]


def test_another_machine_claims_nothing(tmp_path):
    assert Board(tmp_path).read() == Reading()
    assert "not a Jetson" in Board(tmp_path).identity()["JetPack"]


def test_an_offline_thermal_zone_is_left_out(jetson, monkeypatch):
    """An Orin Nano has three. Their read fails with EAGAIN, as that of an empty pipe does when it may not block."""
    offline = jetson / "sys/class/thermal/thermal_zone2/temp"
    offline.parent.mkdir()
    os.mkfifo(offline)

    def read_bytes(path):
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            return file.read()

    with offline.open("r+b", buffering=0), monkeypatch.context() as patch:
        patch.setattr(Path, "read_bytes", read_bytes)
        assert offline.read_bytes() is None
        assert Board(jetson).read().gauges["temperature °C"] == 99.5
