"""How each variant divides its work. `benchmarks/tune_conv.py` searches for better choices."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tiles:
    """kernels/tile.h says how the kernels read these."""

    width: int  # floats in a vector
    vectors: int  # per thread
    scalars: int  # per thread, at most
    across: int  # threads along the vectors
    down: int  # threads along the scalars
    depth: int = 1  # input taps or channels that shared memory holds at once


# Tuned on PoCL 3.0, on an AMD EPYC (Zen 4).
CPU = {
    "conv": Tiles(16, 1, 8, 4, 4, depth=64),
    "conv_simd": Tiles(16, 1, 7, 1, 4),
    "tconv": Tiles(16, 1, 7, 1, 1, depth=32),
    "k1conv": Tiles(16, 1, 6, 1, 1, depth=128),
    "k1conv_simd": Tiles(16, 1, 6, 1, 8),
}
# The usual sizes for a register-tiled matrix product. They have not been tuned on a GPU.
GPU = {
    "conv": Tiles(4, 1, 4, 16, 16, depth=16),
    "conv_simd": Tiles(4, 1, 8, 16, 8),
    "tconv": Tiles(4, 1, 8, 16, 8, depth=4),
    "k1conv": Tiles(4, 1, 4, 16, 16, depth=16),
    "k1conv_simd": Tiles(4, 1, 8, 32, 4),
}
