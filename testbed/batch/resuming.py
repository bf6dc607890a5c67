"""The folder of a suite, a search or an evaluation. What it holds is used again only when the user says `--resume`."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from testbed import controllers, hil, reports, tracker
from testbed.core.errors import BadInputError
from testbed.reports.files import plain, sole_use, write_json

SETTINGS_NAME = "resume.json"
CODE_SUFFIXES = {".py", ".glsl", ".onnx", ".npz", ".safetensors", ".json"}
MOST_NAMED = 5


@contextmanager
def claim(out: Path, settings: Mapping[str, Any], resume: bool) -> Iterator[None]:
    """Inside, `out` is this command's alone. It is empty, or was begun with these `settings` and is to be resumed."""
    settings, path = plain({**settings, "the testbed's code": code_digest()}), out / SETTINGS_NAME
    with sole_use(out):
        if _used(out):
            _check_resumable(out, settings, resume)
        else:
            write_json(path, settings)
        try:
            yield
        finally:
            if not _used(out):
                path.unlink(missing_ok=True)


def _used(out: Path) -> bool:
    entries = (entry for entry in out.iterdir() if entry.name != SETTINGS_NAME and not entry.name.startswith("."))
    return any(not entry.is_dir() or _used(entry) for entry in entries)


def _check_resumable(out: Path, settings: dict[str, Any], resume: bool) -> None:
    try:
        begun = dict(json.loads((out / SETTINGS_NAME).read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise BadInputError(f"{out} is not empty, and holds nothing to resume. Choose another --out.") from error
    changed = [
        f"{name} was {begun.get(name, 'not set')!s:.200} and is {settings.get(name, 'not set')!s:.200}"
        for name in settings | begun
        if begun.get(name) != settings.get(name)
    ]
    if not resume:
        advice = "" if changed else ", or pass --resume to go on with them if nothing that they depend on has changed"
        raise BadInputError(f"{out} holds earlier results. Choose another --out{advice}.")
    if changed:
        more = f"; and {len(changed) - MOST_NAMED} more" * (len(changed) > MOST_NAMED)
        raise BadInputError(
            f"Cannot resume {out} with other settings: {'; '.join(changed[:MOST_NAMED])}{more}. Choose another --out."
        )


def code_digest() -> str:
    """Of the testbed's code and shipped weights. It is the same for a checkout and for the wheel built from it."""
    package = Path(__file__).parents[1]
    parts = {part.__name__: Path(part.__path__[0]) for part in (controllers, hil, reports, tracker)}
    for folder in package.iterdir():
        if (folder / "__init__.py").is_file() and folder.name != "scenarios":
            parts.setdefault(f"testbed.{folder.name}", folder)
    files = {f"testbed/{path.name}": path for path in package.glob("*.py")}
    for name, folder in parts.items():
        found = (path for path in folder.rglob("*") if path.suffix in CODE_SUFFIXES)
        files |= {f"{name}/{path.relative_to(folder)}": path for path in found}
    digest = hashlib.sha256()
    for name in sorted(files):
        digest.update(name.encode() + hashlib.sha256(files[name].read_bytes()).digest())
    return digest.hexdigest()[:16]
