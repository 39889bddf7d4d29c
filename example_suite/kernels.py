"""The suite's CUDA sources as a GPU gets them, each with the size of its blocks."""

from .conv import cases, tiles, variants
from .sgd import optimizers

SOURCES = {
    f"sgd-{dtype}": (optimizers.source(dtype, None, True), 256) for dtype in ("float32", "float16")
}
for _name in variants.VARIANTS:
    _case = next(case for case in cases.DEFAULT if variants.applies(_name, case))
    _tiles = variants.fitted(tiles.GPU[_name], _name, _case)
    SOURCES[_name] = variants.source(_name, _case, _tiles), _tiles.across * _tiles.down
