"""What a run tells whoever watches it for a hang."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol


class Watchdog(Protocol):
    def starting(self, who: str) -> AbstractContextManager[None]: ...

    def flying(self, folder: Path, parts: Mapping[str, str]) -> None: ...

    def enter(self, stage: str) -> None: ...
