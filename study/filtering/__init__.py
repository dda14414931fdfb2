"""Repeated one-dimensional correlation, with the meaning of ``scipy.ndimage.correlate1d``."""

from study.filtering.solver import correlate

__all__ = ["correlate"]
