"""Whole models, run on the test's device."""
