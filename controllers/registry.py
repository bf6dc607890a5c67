"""Make a controller from its name."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from testbed.controllers.followers.avoiding import Avoiding
from testbed.controllers.followers.ibvs import Ibvs
from testbed.controllers.followers.learned import Policy, ShippedPolicy
from testbed.controllers.followers.predictive import Predictive
from testbed.controllers.types import Controller, Mission
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.core.plugins import load_class, nearest

BUILT_IN = {"predictive": Predictive, "ibvs": Ibvs, "ppo": ShippedPolicy}
ENTRY_POINTS = "testbed.controllers"


def make_controller(spec: str, mission: Mission, options: Mapping[str, Any] | None = None) -> Controller:
    """`spec` is a built-in name, an installed entry point, `module:Class`, `file.py:Class` or `policy.onnx`."""
    if spec.endswith(".onnx"):
        if options:
            raise BadInputError(f"The policy '{spec}' takes no options.")
        return Policy(mission, Path(spec).expanduser())
    kind: Any = BUILT_IN.get(spec) or load_class(spec, ENTRY_POINTS, BUILT_IN)
    kind = Avoiding if kind is Predictive and mission.depth else kind
    check_class(kind, who := f"controller '{spec}'", options or {})
    for name, value in (options or {}).items():
        least = -1 if name == "sidestep" else 0
        if spec in BUILT_IN and (isinstance(value, bool | str) or not least <= value < 1000):
            raise BadInputError(f"The option '{name}' of '{spec}' should be a number from {least} to 1000.")
    controller: Controller = build(kind, who, mission, options or {})
    return controller


def check_class(kind: Any, who: str, options: Mapping[str, Any]) -> None:
    """Of a controller or a whole stack, which are built alike."""
    if not callable(getattr(kind, "step", None)):
        raise BadInputError(f"The {who} has no step method.")
    accepted = list(inspect.signature(kind).parameters.values())[1:]
    for name in options:
        if not any(each.name == name or each.kind is each.VAR_KEYWORD for each in accepted):
            advice = nearest(name, [each.name for each in accepted]) if accepted else "It takes none."
            raise BadInputError(f"The {who} has no option '{name}'. {advice}")


def build(kind: Any, who: str, mission: Mission, options: Mapping[str, Any]) -> Any:
    try:
        return kind(mission, **options)
    except (BadInputError, CouldNotFinishError):
        raise
    except (Exception, SystemExit) as error:  # exit() would look like success
        raise CouldNotFinishError(f"The {who} did not start: {type(error).__name__}: {error}") from error


def reads_depth(controller: Controller | None) -> bool:
    """A controller may say so in an attribute of that name. Otherwise a user's is taken to, and ours are not."""
    return bool(getattr(controller, "reads_depth", type(controller) not in (*BUILT_IN.values(), Policy)))


def describe_controller(controller: Controller | None) -> dict[str, str]:
    """What the record should say of it beyond its name, if it has a `describe` method."""
    try:
        return {str(key): str(value) for key, value in getattr(controller, "describe", dict)().items()}
    except (Exception, SystemExit) as error:
        raise CouldNotFinishError(
            f"The controller '{type(controller).__name__}' cannot describe itself: {error!r}"
        ) from error
