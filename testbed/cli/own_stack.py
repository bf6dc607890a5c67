"""The options that name a user's own stack, for every command that flies one."""

from typing import TYPE_CHECKING, Annotated

import typer

from testbed.cli.hil import Clock
from testbed.cli.options import number
from testbed.core.errors import BadInputError

if TYPE_CHECKING:
    from testbed.stacks.outside.settings import StackSettings

USUAL_TIMEOUT_S = 120.0
TIMEOUT_HELP = "A tracker, controller or stack hangs if it takes this long. Default: 120, or 20 with --stack."

Stack = Annotated[
    str | None,
    typer.Option("--stack", metavar="file.py:Class|ros2|mavlink", help="Fly your own whole stack in place of ours."),
]
Launch = Annotated[
    str | None, typer.Option(metavar="COMMAND", help="The shell command that starts a ros2 or mavlink stack.")
]
Remaps = Annotated[list[str] | None, typer.Option("--remap", metavar="OURS:=YOURS", help="Renames a ROS topic.")]
Remote = Annotated[
    str | None, typer.Option(metavar="HOST", help="Let the stack be on this other host, such as a Jetson.")
]
Port = Annotated[
    int | None, typer.Option(min=1024, max=65535, help="Of MAVLink and the video, as in 14540. Default: a free one.")
]
Timeout = Annotated[float | None, number(0.1, 86_400, TIMEOUT_HELP)]


def stack_settings(
    name: str | None,
    launch: str | None = None,
    remaps: list[str] | None = None,
    remote: str | None = None,
    port: int | None = None,
    clock: Clock | None = None,
    max_lag_ms: int | None = None,
    timeout_s: float | None = None,
) -> "StackSettings | None":
    """Without a stack, `clock` and `max_lag_ms` are left to a board."""
    from testbed.stacks.outside.settings import PROGRAMS, TIMEOUT_S, StackSettings

    kinds = {"--launch": PROGRAMS, "--remap": ("ros2",), "--remote": PROGRAMS, "--port": ("mavlink",)}
    for (option, needs), value in zip(kinds.items(), (launch, remaps, remote, port), strict=True):
        if value is not None and name not in needs:
            raise BadInputError(f"{option} needs --stack {' or '.join(needs)}.")
    if name is None:
        return None
    if launch is not None and not launch.strip():
        raise BadInputError("--launch is empty. Leave it out to start the stack yourself.")
    if clock and name != "ros2" and (clock == Clock.realtime) != (name == "mavlink"):
        raise BadInputError(f"--stack {name} cannot be flown with --clock {clock.value}.")
    waited_for = name in PROGRAMS and not launch  # a person has to start it
    settings = StackSettings(
        name=name,
        launch=launch,
        clock="realtime" if clock == Clock.realtime else None,
        remaps=tuple(map(_remap, remaps or ())),
        remote=remote,
        port=port,
        max_lag_ms=max_lag_ms or StackSettings.max_lag_ms,
        timeout_s=timeout_s or (USUAL_TIMEOUT_S if waited_for else TIMEOUT_S),
    )
    if max_lag_ms and not settings.realtime:
        raise BadInputError("--max-lag-ms needs --clock realtime.")
    return settings


def refuse_ours(stack: "StackSettings | None", settings: list[str] | None, **options: object) -> None:
    """The `options` and `settings` that choose the parts of our own stack."""
    if not stack:
        return
    if given := [name for name, value in options.items() if value]:
        raise BadInputError(f"--stack replaces the whole of our stack, so it does not go with --{given[0]}.")
    stack.refuse_unused(text.partition("=")[0] for text in settings or ())


def timeout_for(stack: "StackSettings | None", timeout_s: float | None) -> float:
    return stack.timeout_s if stack else timeout_s or USUAL_TIMEOUT_S


def _remap(text: str) -> tuple[str, str]:
    ours, _, yours = text.partition("=")
    if not (ours.strip(": ") and yours.strip()):
        raise BadInputError(f"--remap takes OURS:=YOURS, as in cmd_vel:=/drone/cmd_vel, and got '{text}'.")
    return ours.strip(":/ "), yours.strip()
