"""Which outside stack a run flies. This comes from the command line alone, so opening a file never runs anything."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from testbed.core.errors import BadInputError

PROGRAMS = ("ros2", "mavlink")
TIMEOUT_S = 20.0  # for such a stack to start, and to answer
# The settings of our own stack's insides, which an outside one replaces.
UNUSED = ("tracker.", "controller.name", "controller.compensate", "controller.latency_ms")


@dataclass(frozen=True)
class StackSettings:
    name: str  # file.py:Class, module:Class, ros2 or mavlink
    launch: str | None = None  # a shell command. Without one, a program is waited for
    clock: Literal["lockstep", "realtime"] | None = None  # None is its kind's own
    remaps: tuple[tuple[str, str], ...] = ()  # from our name of a ROS topic to the user's
    remote: str | None = None  # the one other host that the program may be on
    port: int | None = None  # of MAVLink and the video; None takes a free one
    max_lag_ms: float = 100.0  # a real-time run is void once the simulator is this far behind
    timeout_s: float = TIMEOUT_S

    @property
    def is_program(self) -> bool:
        return self.name in PROGRAMS

    @property
    def realtime(self) -> bool:
        return self.name == "mavlink" or self.clock == "realtime"

    def arguments(self) -> list[str]:
        """Of `testbed run`, to fly the same again. They are for showing, and are never read back."""
        words = ["--stack", self.name]
        for name in ("launch", "clock", "remote", "port", "max_lag_ms", "timeout_s"):
            if (value := getattr(self, name)) != getattr(StackSettings, name):
                words += [f"--{name.replace('_', '-')}", f"{value:g}" if isinstance(value, float) else str(value)]
        return words + [word for remap in self.remaps for word in ("--remap", ":=".join(remap))]

    def conditions(self) -> dict[str, str]:
        """What a suite records of it."""
        given = {"name": self.name, "launch": self.launch, "remap": " ".join(map(":=".join, self.remaps))}
        given["clock"] = "realtime" if self.realtime else "lockstep"
        return {f"stack.{name}": value for name, value in given.items() if value}

    def ignores(self, key: str) -> bool:
        return f"{key.strip()}.".startswith((*UNUSED, "controller.compute_ms") if self.realtime else UNUSED)

    def refuse_unused(self, keys: Iterable[str]) -> None:
        """A setting that did nothing would pass for one that the stack bears well."""
        for key in keys:
            if self.ignores(key):
                advice = "camera.latency_ms delays its pictures" + ", and controller.compute_ms sets its own time" * (
                    not self.realtime
                )
                raise BadInputError(f"{key.strip()} does nothing with --stack {self.name}. {advice}.")
