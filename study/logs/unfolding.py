"""Restores the line breaks of a Phoronix text export that a web page has run together.

Rows are known by their dots. In a heading, the title ends with its date and the unit is a familiar
one; the options lie between. A heading that cannot be split so is refused, not guessed at.
"""

import re
from collections.abc import Iterator

DIRECTION = re.compile(r"(> Higher Is Better|< Lower Is Better)")
ROW_END = re.compile(r" \.+ [-+]?\d\S*(?: \|=*)?(?= |$)")
DATE = re.compile(r" \d{4}-\d\d-\d\d(?= )")
TITLES = ("SHOC Scalable HeterOgeneous Computing", "ASKAP tConvolveCuda", "CUDA Mini-Nbody")
UNIT = re.compile(
    r" (Million Grid Points Per Second|Frames Per Second|Seconds|ms|[MGT]FLOPS|[^ /]+/s(?:ec)?)$"
)
LAST_OF_PREAMBLE = re.compile(r"Screen Resolution: \d+x\d+ ")


def is_folded(line: str) -> bool:
    """Whether rows follow a unit on the same line."""
    return bool((found := DIRECTION.search(line)) and ROW_END.search(line, found.end()))


def _heading(text: str, first: bool) -> list[str]:
    """Title, options and unit. Before the ``first`` title may stand the list of systems."""
    dates, unit = list(DATE.finditer(text)), UNIT.search(text[-100:])
    if dates and unit:
        date = dates[-1]
        name = LAST_OF_PREAMBLE.split(text[: date.start()])[-1]
        name = next((title for title in TITLES if first and name.endswith(title)), name)
        if "Processor: " not in name and " . " not in name:
            return [name + date[0], text[date.end() : -len(unit[0])].strip(), unit[1]]
    raise ValueError(
        f"its line breaks are lost, and {text[-80:]!r} cannot be split into a title, options and "
        "a unit; import the original export or its composite.xml"
    )


def unfold(line: str) -> Iterator[str]:
    """The lines that were run together into this one. Its spaces must be single."""
    rest, *pieces = DIRECTION.split(line)
    for count, (direction, piece) in enumerate(zip(pieces[::2], pieces[1::2], strict=True)):
        title, options, unit = _heading(rest.strip(), first=not count)
        yield from ("", title, *filter(None, [options]), f"{unit} {direction}")
        start = 0
        for row in ROW_END.finditer(piece):
            yield piece[start : row.end()].strip()
            start = row.end()
        rest = piece[start:]
    yield rest.strip()
