"""The row that every reader produces."""

import math
import re
from typing import NamedTuple

NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"


class Row(NamedTuple):
    system: str
    test: str
    variant: str
    value: float
    unit: str
    higher_is_better: bool


TEXT = ("system", "test", "variant", "unit")


def number(text: str, where: str) -> float:
    """A finite number, written as the benchmark programs print them."""
    if not re.fullmatch(NUMBER, text) or not math.isfinite(float(text)):
        raise ValueError(f"{where} has the value {text[:40]!r}, which is not a number like 1234.5")
    return float(text)
