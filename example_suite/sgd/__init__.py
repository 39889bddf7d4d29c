"""The SGD update: its cases, a reference, and fused and unfused kernels."""
