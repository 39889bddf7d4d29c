"""The programs that a side's tests start: they belong to that side too."""

from ...inputs.built import follow_programs as follow

__all__ = ["follow"]
