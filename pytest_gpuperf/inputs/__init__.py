"""Test inputs, and the fingerprints that tell when they have changed."""
