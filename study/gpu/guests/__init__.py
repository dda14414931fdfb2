"""Compiling a user's plain Python function into a CPU loop or a kernel."""
