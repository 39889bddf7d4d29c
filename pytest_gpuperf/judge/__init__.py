"""Numbers in, a verdict and the evidence that could still change it out. docs/verdicts.md."""
