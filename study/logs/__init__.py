"""Readers of published results, and the tables that put them beside the study's own."""

from study.logs.library import comparison
from study.logs.reading import read

__all__ = ["comparison", "read"]
