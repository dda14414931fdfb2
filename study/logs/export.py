"""The Phoronix Test Suite's text export: for each test, a heading and a bar for each system."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from study.logs.rows import Row, number, warn_unranked
from study.logs.unfolding import DIRECTION, TITLES, is_folded, unfold

SIGN = DIRECTION
COLOUR = re.compile(r"\x1b\[[\d;]*m")  # left in text that was captured from a terminal
BAR = re.compile(r" ?\|=*$")
# After the dots comes a number, a sensor's summary, or nothing if the test did not run.
ROW = re.compile(r"(?P<label>.+) \.+(?: (?P<value>[-+]?\.?\d\S*)| MIN: \S+ AVG: (?P<mean>\S+) .*)?")
PREAMBLE = re.compile(r"(?:Processor|OS): ")  # the lines that describe a system
CUT_UNIT = re.compile(r" (?:> Hi|< Lo)[a-z]*(?: Is?)?(?: B[a-z]*)?$")


class Line(NamedTuple):
    number: int
    text: str
    gap: int  # blank lines before it


class Entry(NamedTuple):
    line: Line
    system: str
    value: str  # empty if the test did not run
    bar: str


@dataclass
class Block:
    test: str
    variant: str
    unit: str
    higher_is_better: bool
    entries: list[Entry] = field(default_factory=list)


def _lines(text: str) -> Iterator[Line]:
    gap = 0
    for count, raw in enumerate(COLOUR.sub("", text).splitlines(), 1):
        line = " ".join(raw.split())
        for part in unfold(line) if is_folded(line) else [line]:
            if part:
                yield Line(count, part, gap)
            gap = 0 if part else gap + 1


def _entry(line: Line) -> Entry | None:
    body = BAR.sub("", line.text)
    if not (row := ROW.fullmatch(body)):
        return None
    return Entry(line, row["label"], row["value"] or row["mean"] or "", line.text[len(body) :])


def _begin(above: list[Line], line: Line) -> Block:
    """The block that this unit line opens. Its title and any options are the last lines above."""
    if not above:
        raise ValueError(f"it is truncated: no title stands above line {line.number}")
    unit, direction, _ = DIRECTION.split(line.text, 1)
    *earlier, last = above[-2:]
    stands_apart = last.gap > line.gap and ": " not in last.text
    if not earlier or stands_apart or PREAMBLE.match(earlier[0].text):
        return Block(last.text, "", unit.strip(), direction[0] == ">")
    return Block(earlier[0].text, last.text, unit.strip(), direction[0] == ">")


def _opens_more(rest: list[Line], blocks: list[Block]) -> bool:
    """Whether the lines after the last row are the start of another row or heading."""
    titles = {block.test for block in blocks} | set(TITLES)
    names = titles | {entry.system for block in blocks for entry in block.entries}
    first = rest[0].text
    in_heading = len(rest) <= 3 and first.startswith(tuple(titles))
    in_name = len(rest) == 1 and any(name.startswith(first) for name in names)
    return in_name or in_heading or bool(CUT_UNIT.search(rest[-1].text))


def _stops_short(blocks: list[Block]) -> bool:
    """Whether the last row lacks the bar that the others have, or part of it."""
    *earlier, last = (entry for block in blocks for entry in block.entries if entry.value)
    if not last.bar:
        return bool(earlier) and all(entry.bar for entry in earlier)
    # In every block, the largest value's bar fills the same width.
    widths = [max(len(entry.line.text) for entry in block.entries) for block in blocks[:-1]]
    if len(widths) < 3 or min(widths) < 60 or max(widths) - min(widths) > 3:
        return False
    largest = max(float(entry.value) for entry in blocks[-1].entries if entry.value)
    room = min(widths) - len(last.line.text) + len(last.bar)
    return len(last.bar) + 4 < room * float(last.value) / (largest or 1)


def _require_whole(blocks: list[Block], rest: list[Line], ends_in_a_row: bool) -> None:
    for block in blocks:
        if not block.entries:
            raise ValueError(f"it is truncated: {block.test!r} {block.variant!r} has no rows")
    last = blocks[-1].entries[-1]
    if rest and _opens_more(rest, blocks):
        raise ValueError(f"it is truncated at {rest[-1].text[-60:]!r}")
    if not rest and ends_in_a_row and (not last.value or _stops_short(blocks)):
        raise ValueError(f"it is truncated at {last.line.text[:60]!r}")


def parse(text: str) -> list[Row]:
    """A row for each bar. A sensor's row gives its mean."""
    blocks: list[Block] = []
    rest: list[Line] = []  # the lines since the last row
    unranked = 0
    for line in _lines(text):
        entry = _entry(line)
        if DIRECTION.search(line.text):
            blocks.append(_begin(rest, line))
            rest = []
        elif entry and blocks and not rest:
            blocks[-1].entries.append(entry)
        elif entry and entry.value and entry.bar:
            unranked, rest = unranked + 1, [line]
        elif blocks and not rest and "|=" in line.text:
            raise ValueError(f"line {line.number} is not like 'label .... 1234.5 |===='")
        else:
            rest.append(line)
    rows = [
        Row(e.system, b.test, b.variant, number(e.value, where), b.unit, b.higher_is_better)
        for b in blocks
        for e in b.entries
        if e.value and (where := f"line {e.line.number}")
    ]
    if not blocks:
        raise ValueError("it is truncated: no row follows 'Is Better'")
    _require_whole(blocks, rest, not text.rstrip(" \t").endswith(("\n", "\r")))
    warn_unranked(unranked)
    return rows
