"""YAML as plain data, with the line that each key came from."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, SequenceNode
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from testbed.core.errors import BadInputError
from testbed.tracker.tables import read_text

MAX_BYTES, MAX_DEPTH, MAX_VALUES = 1_000_000, 20, 50_000  # the last counts a value again for each alias of it

Key = tuple[str | int, ...]


def read_document(path: Path) -> tuple[Any, dict[Key, str]]:
    return parse(read_text(path), str(path))


def parse(text: str, source: str) -> tuple[Any, dict[Key, str]]:
    """The data, and for each key's path a place such as `chase.yaml, line 4`."""
    if len(text) > MAX_BYTES:
        raise BadInputError(f"{source} is larger than the limit of {MAX_BYTES // 10**6} MB.")
    yaml, places = YAML(typ="safe", pure=True), dict[Key, str]()
    yaml.max_depth = MAX_DEPTH
    try:
        if (root := yaml.compose(text)) is None:
            return None, places
        _locate(root, (), source, places)
        return yaml.constructor.construct_document(root), places
    except MarkedYAMLError as error:
        mark, problem = error.problem_mark or error.context_mark, str(error.problem or error.context)
        if "'\\t'" in problem:
            problem = "YAML does not allow a tab here. Use spaces"
        line = f", line {mark.line + 1}" if mark else ""
        raise BadInputError(f"{source}{line}: {problem.split(' with value')[0]}.") from error
    except (YAMLError, ValueError, TypeError) as error:
        raise BadInputError(f"{source} is not valid YAML: {error}") from error


def _locate(node: Node, key: Key, source: str, places: dict[Key, str]) -> None:
    if len(key) > MAX_DEPTH or len(places) > MAX_VALUES:
        raise BadInputError(f"{source} goes past the limit of {MAX_DEPTH} levels or {MAX_VALUES:,} values.")
    children: list[tuple[str | int, Node, Node]] = []
    if isinstance(node, MappingNode):
        children = [(str(name.value), name, value) for name, value in node.value if name.id == "scalar"]
        if len(children) < len(node.value):
            raise BadInputError(f"{source}, line {node.start_mark.line + 1}: a key should be a plain name.")
    elif isinstance(node, SequenceNode):
        children = [(index, item, item) for index, item in enumerate(node.value)]
    for name, marked, value in children:
        place = f"{source}, line {marked.start_mark.line + 1}"
        if (*key, name) in places:
            raise BadInputError(f"{place}: '{name}' is given twice.")
        places[(*key, name)] = place
        _locate(value, (*key, name), source, places)
