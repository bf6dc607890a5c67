"""PX4's parameters through MAVSDK, which must be told the type of each. Its other errors are left to the caller."""

from mavsdk.plugins.param import Param, ParamError, ParamResult

from testbed.core.errors import BadInputError

UNKNOWN = ParamResult.DOES_NOT_EXIST, ParamResult.TIMEOUT  # older PX4 stays silent


def read_parameter(plugin: Param, name: str) -> int | float | None:
    """Of the type that the vehicle has it in, or None if it has no such one."""
    try:
        return float(plugin.get_param_float(name))
    except ParamError as error:
        if error.result in UNKNOWN:
            return None
        if error.result != ParamResult.WRONG_TYPE:
            raise
    return int(plugin.get_param_int(name))


def write_parameter(plugin: Param, name: str, value: float) -> None:
    found = read_parameter(plugin, name)
    if found is None:
        raise BadInputError(f"The vehicle knows no parameter {name}.")
    if isinstance(found, float):
        plugin.set_param_float(name, value)
    elif value == int(value):
        plugin.set_param_int(name, int(value))
    else:
        raise BadInputError(f"The parameter {name} should be a whole number.")
