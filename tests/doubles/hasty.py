"""Fewer processes to a verdict, for tests of what lies around the rule. Each takes a second."""

from pytest_gpuperf import policy

policy.RED_VOTES = policy.FALLBACK_PROCESSES = 2
policy.GREEN_VOTES = 1
