"""Libraries that only an extra installs."""

from collections.abc import Iterator
from contextlib import contextmanager

from testbed.core.errors import CouldNotFinishError


@contextmanager
def needing(extra: str, job: str) -> Iterator[None]:
    """Around their imports."""
    try:
        yield
    except ImportError as error:
        raise CouldNotFinishError(f"{job} needs the {extra} extra: pip install 'uav-testbed[{extra}]'.") from error
