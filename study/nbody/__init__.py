"""Newtonian gravity by direct summation over all pairs of bodies."""

from study.nbody.solver import Result, accelerations, energy, simulate

__all__ = ["Result", "accelerations", "energy", "simulate"]
