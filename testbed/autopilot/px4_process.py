"""Find PX4, start it in a scratch folder, and say why it ended."""

import os
import re
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np

from testbed.autopilot import px4_parent
from testbed.core.errors import CouldNotFinishError
from testbed.scenario.airframe import AirframeSettings
from testbed.scenario.autopilot import AutopilotSettings

AIRFRAME = "10016"  # the Iris, flown by an outside simulator
CONSOLE = "px4.log"
OWN_NETWORK = ("unshare", "--map-root-user", "--net")
# PX4's start-up takes this script from the PATH. In a network of its own, nothing could listen to its other links.
ONLY_THE_OFFBOARD_LINK = (
    "mavlink start -x -u $((14580+px4_instance)) -o $((14540+(px4_instance<9?px4_instance:9))) -r 4000000 -m minimal\n"
)
SMALL_LOG = {"SDLOG_PROFILE": 1.0}  # a real vehicle's topics; SITL would add those for replaying the estimator
FIRST_MOTOR = 101  # of PX4's output functions


def rotor_parameters(airframe: AirframeSettings) -> dict[str, float]:
    """What turns PX4's Iris into this airframe."""
    if np.array_equal(effectiveness := airframe.effectiveness, AirframeSettings().effectiveness):
        return {}
    count = effectiveness.shape[1]
    values: dict[str, float] = {"CA_ROTOR_COUNT": count, "MAV_TYPE": {6: 13, 8: 14}.get(count, 2)}
    for number, (roll, pitch, yaw, _) in enumerate(effectiveness.T.tolist()):
        values |= {f"CA_ROTOR{number}_{name}": each for name, each in (("PX", pitch), ("PY", -roll), ("KM", yaw))}
        values[f"PWM_MAIN_FUNC{number + 1}"] = FIRST_MOTOR + number
    return values


def find_px4(executable: str | None = None) -> tuple[Path, Path]:
    """The program and its data folder."""
    named = executable or os.environ.get("PX4_BIN")
    if not (found := shutil.which(named or "px4")):
        source = "autopilot.executable" if executable else "$PX4_BIN"
        problem = f"{source} names {named}, which is not a program" if named else "no px4 is on the PATH"
        raise CouldNotFinishError(
            f"PX4 was not found: {problem}. Install PX4's package, or set $PX4_BIN to its program. See docs/px4.md."
        )
    program = Path(found).resolve()
    data = program.parent.parent / "etc"  # in PX4's package and in its build folder alike
    if not (data / "init.d-posix" / "rcS").is_file():
        raise CouldNotFinishError(f"{program} is not PX4 SITL, or was moved: {data}/init.d-posix/rcS is missing.")
    return program, data


class Px4Process:
    def __init__(self, settings: AutopilotSettings, parameters: dict[str, float]) -> None:
        self.program, self._data = find_px4(settings.executable)
        self._start, self._parameters = settings.start, SMALL_LOG | parameters
        self._scratch = Path(tempfile.mkdtemp(prefix="testbed-px4-"))
        self._channel, self._parents_end = socket.socketpair()
        self._parent: subprocess.Popen[bytes] | None = None

    def start(self) -> tuple[socket.socket, socket.socket]:
        """Returns the simulator's listening socket and the offboard link's."""
        isolated, channel = self._start == "isolated", self._parents_end.fileno()
        # The user's own PX4_ settings would choose another simulator, or stretch the failsafe's time-out.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PX4_")}
        environment |= {f"PX4_PARAM_{name}": f"{value:.10g}" for name, value in self._parameters.items()}
        environment |= {"PX4_SYS_AUTOSTART": AIRFRAME, "PX4_SIM_HOST_ADDR": "127.0.0.1"}
        if isolated:
            (self._scratch / "px4-rc.mavlink").write_text(ONLY_THE_OFFBOARD_LINK, encoding="ascii")
            environment["PATH"] = f"{self._scratch}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
        command = [sys.executable, "-I", px4_parent.__file__, channel, self._start, self._scratch, self.program]
        with self._parents_end, (self._scratch / CONSOLE).open("wb") as console:
            try:
                self._parent = subprocess.Popen(
                    [*OWN_NETWORK * isolated, *map(str, command), str(self._data)],
                    stdin=subprocess.DEVNULL,
                    stdout=console,
                    stderr=console,
                    env=environment,
                    pass_fds=[channel],
                    start_new_session=True,  # Ctrl-C reaches only the testbed, which keeps the logs first
                )
            except FileNotFoundError as error:
                raise CouldNotFinishError(_no_network(f"there is no {error.filename}")) from error
        _, ports, _, _ = socket.recv_fds(self._channel, 1, 2)
        if not ports:
            said = self._console() or ["no reason given"]
            refused = said[0].startswith(OWN_NETWORK[0])
            raise CouldNotFinishError(_no_network(said[0]) if refused else f"PX4 did not start: {said[-1]}")
        return socket.socket(fileno=ports[0]), socket.socket(fileno=ports[1])

    def ending(self, wait_s: float = 0.0) -> str | None:
        """How it ended, if it has."""
        if not select.select([self._channel], [], [], wait_s)[0]:
            return None
        status = int(self._channel.recv(16, socket.MSG_PEEK) or -signal.SIGKILL)
        if status < 0:
            return f"PX4 was ended by signal {-status} ({signal.strsignal(-status)})."
        return f"PX4 exited with status {status}. Its last words: {' | '.join(self._console()[-3:]) or 'none'}"

    def complaints(self) -> list[str]:
        """Why it will not arm, in its own words."""
        return [found[0] for line in self._console() if (found := re.search(r"Preflight Fail.*", line))]

    def _console(self) -> list[str]:
        path = self._scratch / CONSOLE
        text = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
        return [line.strip() for line in text.splitlines() if line.strip()]

    def keep_logs(self, folder: Path) -> None:
        ulogs = sorted(self._scratch.glob("log/*/*.ulg"), key=lambda path: path.stat().st_mtime_ns)
        for number, path in enumerate(ulogs, 1):
            shutil.copyfile(path, folder / ("px4.ulg" if number == 1 else f"px4-{number}.ulg"))
        if (self._scratch / CONSOLE).is_file():
            shutil.copyfile(self._scratch / CONSOLE, folder / CONSOLE)

    def close(self) -> None:
        self._parents_end.close()
        with self._channel, suppress(OSError):
            self._channel.shutdown(socket.SHUT_RDWR)  # closing would not do while a forked process holds a copy
        if self._parent:
            self._parent.wait()
        shutil.rmtree(self._scratch, ignore_errors=True)


def _no_network(reason: str) -> str:
    return (
        f"PX4 cannot be given a network of its own here ({reason}). With --set autopilot.start=shared it uses this "
        "machine's network instead, where it takes commands on every interface. See docs/px4.md."
    )
