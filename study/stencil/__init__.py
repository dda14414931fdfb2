"""Aliev–Panfilov cardiac tissue on a rectangular grid with insulating edges."""

from study.stencil.model import Model
from study.stencil.results import DivergenceError, Result, Stimulus
from study.stencil.solver import simulate

__all__ = ["DivergenceError", "Model", "Result", "Stimulus", "simulate"]
