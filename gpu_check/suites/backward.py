"""A Triton kernel with its backward pass: checked, each way with a wrong twin, and its memory."""

from functools import cache

import pytest
import torch
import triton
import triton.language as tl

WIDTH, MEGABYTE = 256, 10**6
twins = pytest.mark.parametrize("is_wrong", [False, True], ids=["honest", "wrong"])
watched = pytest.mark.gpuperf(watch=["memory"])
needs_a_card = pytest.mark.skipif(not torch.cuda.is_available(), reason="it needs a GPU")


@triton.jit
def _multiply(left, right, out, left_stride, right_stride, factor, width: tl.constexpr):
    row, places = tl.program_id(0), tl.arange(0, width)
    a = tl.load(left + row * left_stride + places).to(tl.float32)
    b = tl.load(right + row * right_stride + places).to(tl.float32)
    tl.store(out + row * left_stride + places, a * b * factor)


def multiply(left, right, out, factor=1.0):
    _multiply[(len(left),)](left, right, out, left.stride(0), right.stride(0), factor, WIDTH)
    return out


class Square(torch.autograd.Function):
    """As many kernels do, its backward pass writes over what the forward pass saved."""

    @staticmethod
    def forward(context, x, is_wrong):
        context.save_for_backward(x.clone())
        context.factor = 1.0 if is_wrong else 2.0
        return multiply(x, x, torch.empty_like(x))

    @staticmethod
    def backward(context, dy):
        (x,) = context.saved_tensors
        return multiply(x, dy.contiguous(), x, context.factor), None


@pytest.fixture
def draw(gpu_device, gpu_corpus):
    def draw(rows=4, width=WIDTH, dtype=torch.float32):
        return gpu_device.put(gpu_corpus.random((rows, width), dtype))

    return draw


@twins
def test_forward_in_bfloat16(gpu_timer, draw, is_wrong):
    gpu_timer(
        lambda x: multiply(x, x, torch.empty_like(x), 1.0 + is_wrong),
        inputs=lambda: (draw(dtype=torch.bfloat16),),
        expect=lambda x: x.double().square(),
    )


@twins
@pytest.mark.parametrize("retains", [True, False], ids=["retained", "freed"])
def test_backward(gpu_timer, draw, retains, is_wrong):
    def inputs():
        x = draw().requires_grad_()
        return x, Square.apply(x, is_wrong), draw()

    gpu_timer(
        lambda x, y, dy: torch.autograd.grad(y, x, dy, retain_graph=retains)[0],
        inputs=inputs,
        expect=lambda x, y, dy: 2 * x * dy,
    )


@twins
def test_forward_and_backward(gpu_timer, draw, is_wrong):
    gpu_timer(
        lambda x: Square.apply(x, is_wrong).sum().backward(),
        inputs=lambda: (draw().requires_grad_(),),
        expect=lambda x: 2 * x,
    )


@twins
def test_a_view_and_a_broadcast(gpu_timer, draw, is_wrong):
    def inputs():
        packed = draw(width=3 * WIDTH)
        return packed, packed[:, :WIDTH], draw(rows=1).expand(4, WIDTH)

    def scale(packed, queries, weights):
        queries = queries.clone() if is_wrong else queries
        multiply(queries, weights, queries)
        return packed

    def reference(packed, queries, weights):
        queries *= weights
        return packed

    gpu_timer(scale, inputs=inputs, expect=reference)


@twins
def test_seeded_dropout(gpu_timer, draw, is_wrong):
    def mask(x, chance=0.5):
        return (torch.rand_like(x) > chance).float()

    gpu_timer(
        lambda x: multiply(x, mask(x, 0.6 if is_wrong else 0.5), torch.empty_like(x)),
        inputs=lambda: (draw(),),
        expect=lambda x: x * mask(x),
        setup=lambda: torch.manual_seed(0),
    )


@twins
def test_buffers_in_an_object(gpu_timer, draw, is_wrong):
    class Batch:
        def __init__(self):
            self.x, self.out = draw(), draw()

    gpu_timer(
        lambda batch: batch.out if is_wrong else multiply(batch.x, batch.x, batch.out),
        inputs=lambda: (Batch(),),
        expect=lambda batch: torch.square(batch.x, out=batch.out),
    )


@watched
def test_memory_of_a_first_matrix_product(gpu_timer, draw):
    x = draw(rows=WIDTH).requires_grad_()
    gpu_timer(lambda: torch.autograd.grad((x @ x).sum(), x))


@watched
def test_memory_of_a_kept_workspace(gpu_timer, draw):
    x = draw()
    workspace = cache(lambda: x.new_zeros(20 * MEGABYTE))
    gpu_timer(lambda: multiply(x, x, workspace())[:WIDTH].clone())


@watched
@needs_a_card
def test_memory_of_a_graph(gpu_timer, draw):
    x, graph = draw(), torch.cuda.CUDAGraph()
    multiply(x, x, torch.empty_like(x))
    with torch.cuda.graph(graph):
        multiply(x, x, x.new_zeros(MEGABYTE))
    gpu_timer(graph.replay)


@needs_a_card
@pytest.mark.gpuperf(watch=["memory"], devices=["cuda"])
def test_memory_of_another_allocator(gpu_device, gpu_timer):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.using_allocator(cupy.cuda.MemoryAsyncPool().malloc):
        gpu_timer(lambda: cupy.zeros(MEGABYTE))
