"""The old code: finding its commit, writing it out and building it."""
