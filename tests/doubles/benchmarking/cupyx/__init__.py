"""The parts of CuPy that benchmark scripts meet."""
