"""Convolution, SGD and model inference: the plugin at work. See docs/example-suite.md."""
