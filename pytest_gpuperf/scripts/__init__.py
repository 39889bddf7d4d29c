"""Benchmark scripts that already exist, run unedited."""
