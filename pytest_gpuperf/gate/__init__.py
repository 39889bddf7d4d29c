"""Statistics and verdicts, as pure functions. docs/verdicts.md explains the rules."""
