"""The flow under a sea surface, by FFT."""

import importlib
from typing import TYPE_CHECKING, Any

from study.wave.solver import potential

if TYPE_CHECKING:
    from study.wave.labelled import kinematics
    from study.wave.surfaces import jonswap, plain_wave

__all__ = ["jonswap", "kinematics", "plain_wave", "potential"]
_LABELLED = {"kinematics": "labelled", "jonswap": "surfaces", "plain_wave": "surfaces"}


def __getattr__(name: str) -> Any:
    """xarray is slow to import, and ``potential`` has no need of it."""
    if name not in _LABELLED:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_LABELLED[name]}"), name)
