"""Loads the plugin in a checkout where it is importable but not installed."""

pytest_plugins = ["pytest_gpuperf.plugin"]
