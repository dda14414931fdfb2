"""Readers of published results, and the tables that put them beside the study's own."""

from study.logs.library import comparison

__all__ = ["comparison"]
