"""What the board's operator lets a host run. A host picks from this list, and never names code or a path itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_origin, get_type_hints

from testbed.controllers import registry as controllers
from testbed.core.errors import BadInputError
from testbed.core.plugins import nearest
from testbed.tracker import registry as trackers
from testbed.tracker.settings import Settings

Part = Literal["tracker", "controller"]
BUILT_IN = {"tracker": tuple(trackers.BUILT_IN), "controller": tuple(controllers.BUILT_IN)}
FLAGS = {"tracker": "--allow", "controller": "--allow-controller"}
# Text that picks from a fixed list. Any other text could be a path.
CHOICES = {"ossl.runtime"} | {
    f"ossl.{k}" for k, kind in get_type_hints(Settings).items() if get_origin(kind) is Literal
}


@dataclass(frozen=True)
class Permissions:
    specs: dict[str, dict[str, str]]  # for each part, the name that a host uses and what it stands for
    options: dict[str, Any] = field(default_factory=dict)  # the operator's, by NAME.KEY
    host_options: list[str] = field(default_factory=list)  # each NAME.KEY that a host may set to anything

    def grant(self, part: Part, name: str, asked: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        """The spec and the options to make it with. The host's options apply on top of the operator's."""
        if name not in self.specs[part]:
            offered = ", ".join(self.specs[part])
            raise BadInputError(f"The agent offers no {part} '{name}', only {offered}. Add one with {FLAGS[part]}.")
        spec = self.specs[part][name]
        for key, value in asked.items():
            harmless = spec in BUILT_IN[part] and (not isinstance(value, str) or f"{spec}.{key}" in CHOICES)
            if not harmless and f"{name}.{key}" not in self.host_options:
                raise BadInputError(
                    f"A host may not set the option '{key}' of '{name}'. "
                    f"Start the agent with --option {name}.{key}=VALUE, or with --host-option {name}.{key}."
                )
        own = {dotted.rpartition(".")[2]: v for dotted, v in self.options.items() if dotted.rpartition(".")[0] == name}
        return spec, {**own, **asked}


def make_permissions(
    allow: Sequence[str] = (),
    allow_controllers: Sequence[str] = (),
    options: Mapping[str, Any] | None = None,
    host_options: Sequence[str] = (),
) -> Permissions:
    """The built-in trackers and controllers, and those given as `SPEC` or `NAME=SPEC`."""
    specs = {
        part: {entry.partition("=")[0]: entry.partition("=")[2] or entry for entry in (*BUILT_IN[part], *added)}
        for part, added in (("tracker", allow), ("controller", allow_controllers))
    }
    names = [*specs["tracker"], *specs["controller"]]
    for dotted in (*(options or {}), *host_options):
        name = dotted.rpartition(".")[0]
        if name not in names:
            raise BadInputError(f"'{dotted}' should be NAME.KEY, as in ossl.runtime. {nearest(name, names)}")
    return Permissions(specs, dict(options or {}), list(host_options))
