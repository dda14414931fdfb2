"""SHOC's tests, a module each: the cases, and the variants in CUDA, in OpenCL and on the CPU."""
