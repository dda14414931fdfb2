"""Particle swarm optimisation of a built-in or a Python objective, inside a box."""

from study.pso.objective import CompileError
from study.pso.solver import CpuFallbackWarning, minimize
from study.pso.swarm import Swarm

__all__ = ["CompileError", "CpuFallbackWarning", "Swarm", "minimize"]
