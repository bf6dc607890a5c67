"""What a record says of the computer that made it."""

import platform
from importlib.metadata import version


def describe_machine() -> dict[str, str]:
    return {"name": platform.platform(), "python": platform.python_version(), "testbed": version("uav-testbed")}
