"""What the CPU back ends need of the compiler: vector registers, and threads that share jobs."""
