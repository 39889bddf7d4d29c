"""The proof that each side ran its own code."""
