"""The parts of Triton that benchmark scripts meet."""
