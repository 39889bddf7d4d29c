"""The result files and the command lines of other benchmark tools."""
