"""Text laid out once, for the terminal and for Markdown alike."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

MOST_ROWS = 30


@dataclass(frozen=True)
class Block:
    title: str
    headings: Sequence[str]  # none for a plain list, whose rows have one cell
    rows: Sequence[Sequence[str]]

    def shown(self) -> list[Sequence[str]]:
        left_out = len(self.rows) - MOST_ROWS
        more = [[f"and {left_out:,} more", *[""] * (len(self.headings) - 1)]] if left_out > 0 else []
        return [*self.rows[:MOST_ROWS], *more]


def listed(title: str, items: Iterable[str]) -> Block:
    return Block(title, (), [[item] for item in items])


def markdown(heading: str, lead: str, blocks: Iterable[Block]) -> str:
    lines = [f"## {_escaped(heading)}", "", _escaped(lead)]
    for block in (block for block in blocks if block.rows):
        lines += ["", f"### {_escaped(block.title)}", ""]
        if block.headings:
            rows = [block.headings, ["---"] * len(block.headings), *block.shown()]
            lines += [f"| {' | '.join(map(_escaped, row))} |" for row in rows]
        else:
            lines += [f"- {_escaped(row[0])}" for row in block.shown()]
    return "\n".join(lines) + "\n"


def _escaped(text: str) -> str:
    """An underscore inside a word is no markup, and most names here have one."""
    return re.sub(r"[\\`*\[\]<>|&~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
