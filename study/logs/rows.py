"""The row that every reader produces."""

import math
import re
import warnings
from typing import NamedTuple

NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?")
TEXT = ("system", "test", "variant", "unit")


class Row(NamedTuple):
    system: str
    test: str
    variant: str
    value: float
    unit: str
    higher_is_better: bool


def number(text: str, where: str) -> float:
    """A finite number, written as the benchmark programs print them."""
    if not NUMBER.fullmatch(text) or not math.isfinite(float(text)):
        raise ValueError(f"{where} has the value {text[:40]!r}; write it as a number like 1234.5")
    return float(text)


def warn_unranked(count: int) -> None:
    """Say that some values are left out, because they cannot be ranked."""
    if count:
        message = f"left out {count} of the values: nothing says whether higher or lower is better"
        warnings.warn(message, stacklevel=4)
