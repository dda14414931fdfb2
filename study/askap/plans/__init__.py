"""Which kernels a call runs on the GPU, and in what shapes. Each plan serves many calls.

Calling a plan queues its launches. If it may find the samples too crowded, it returns another.
"""
