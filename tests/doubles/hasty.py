"""Fewer processes to a verdict, for tests of what lies around the rule. Each takes a second."""

import gc
import os

from pytest_gpuperf import policy
from pytest_gpuperf.inputs import packages
from pytest_gpuperf.judge import decision

policy.RED_VOTES = policy.FALLBACK_PROCESSES = 2
policy.GREEN_VOTES = 1


def _wants_without_causes(findings, result, evidence, terms, wants=decision._wants):
    """Only watched figures and --gpuperf-profile still get their processes."""
    found = wants(findings, result, evidence, terms)
    return (
        found if evidence.settings.watch or terms.profiles_all else found - {"profile", "profiles"}
    )


decision._wants = _wants_without_causes
# Listing all that is installed takes a quarter of a second, and matters to few tests.
if not os.environ.get("LISTS_PACKAGES"):
    packages.packages_distributions = lambda: {"numpy": ["numpy"]}


def pytest_sessionfinish():
    gc.freeze()  # pytest would search for garbage five times as it ends
