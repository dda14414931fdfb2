"""Convolutional gridding and degridding, as in radio astronomy."""

from study.askap.solver import degrid, grid

__all__ = ["degrid", "grid"]
