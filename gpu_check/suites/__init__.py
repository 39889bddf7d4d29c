"""Test files that the stages copy into scratch projects."""
