"""Two of SHOC's micro-benchmarks as solvers: 512-point FFTs, and the search for an MD5 key."""

from study.shoc.solver import fft512, md5_search

__all__ = ["fft512", "md5_search"]
