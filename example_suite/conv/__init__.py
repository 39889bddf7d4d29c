"""Convolution with bias and ReLU: its cases, a reference, five kernels and a library."""
