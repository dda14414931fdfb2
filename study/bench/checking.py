"""Comparing a whole output with the answer."""

from typing import Any

import numpy as np

from study import gpu
from study.bench.cases import Case


class CheckError(AssertionError):
    """A variant's output is wrong."""


def _compare(output: Any, answer: Any, norm: str) -> tuple[float, str]:
    """The error, and where it is worst. A NaN makes it infinite."""
    xp = gpu.xp() if gpu.is_device_array(output) or gpu.is_device_array(answer) else np
    output, answer = xp.asarray(output), xp.asarray(answer)
    if output.shape != answer.shape:
        return np.inf, f"its shape is {output.shape}, not {answer.shape}"
    if output.dtype.kind in "bu":
        output = output.astype(np.float64)  # an unsigned difference would wrap round
    difference = abs(output - answer).ravel()
    worst = int(xp.argmax(difference))  # NaN counts as the largest
    error = difference[worst]
    if norm == "l2":
        size, whole = ((abs(x).astype(float) ** 2).sum() for x in (difference, answer))
        error = (size / whole) ** 0.5
    index = tuple(int(i) for i in np.unravel_index(worst, answer.shape))
    where = f"at index {index} it has {output[index].item()!r}, not {answer[index].item()!r}"
    return np.inf if xp.isnan(error) else float(error), where


def check(name: str, output: Any, case: Case) -> float:
    """The output's error. Raises CheckError, saying where and by how much, beyond the tolerance."""
    if callable(case.norm):
        error, where = float(case.norm(output, case.answer)), "by the case's own measure"
    elif isinstance(case.answer, tuple):
        parts = [_compare(*pair, case.norm) for pair in zip(output, case.answer, strict=True)]
        part = max(range(len(parts)), key=lambda i: parts[i][0])
        error, where = parts[part][0], f"in output {part}, {parts[part][1]}"
    else:
        error, where = _compare(output, case.answer, case.norm)
    if not error <= case.tolerance:
        raise CheckError(
            f"{name} is wrong on {case.name} {dict(case.axes)}: "
            f"its error is {error:.3g} where {case.tolerance:.3g} is allowed; {where}"
        )
    return error
