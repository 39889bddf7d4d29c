"""Checked calls whose arguments are views, objects, or tensors with gradients and graphs."""

import array
from itertools import count

import numpy as np
import pytest

from pytest_gpuperf import GpuperfError, assert_close
from pytest_gpuperf.arrays import objects
from pytest_gpuperf.arrays.layouts import copies_of
from pytest_gpuperf.inputs.corpus import Corpus


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def check(timer, spend):
    names = map(str, count())

    def check(kernel, inputs, expect, **options):
        def timed(*arguments):
            spend(0.01)
            return kernel(*arguments)

        return timer(timed, inputs=inputs, expect=expect, name=next(names), **options)

    return check


@pytest.fixture
def leaf(torch, corpus):
    return lambda: torch.from_numpy(corpus.random(9)).requires_grad_()


def test_copies_keep_strides_and_share_what_the_arrays_share(corpus):
    base = corpus.random((4, 6))
    views = [base[1:, ::-2], base, np.broadcast_to(base[0], (3, 6)), base.view("int8")[2, 1:]]
    arrays = [*views, base[:0], np.ma.masked_less(base, 0), np.float32(2), corpus.random((3, 2)).T]
    copies = copies_of(arrays)
    for ours, theirs in zip(copies, arrays, strict=True):
        assert (type(ours), ours.tolist()) == (type(theirs), theirs.tolist())
        assert not np.shares_memory(ours, theirs)
    assert [copy.strides for copy in copies[:4]] == [view.strides for view in views]
    copies[1][...] = 0
    assert [bool(copy.any()) for copy in (*copies[:4], copies[-1])] == [False] * 4 + [True]


def test_copies_of_tensors_do_too(torch):
    base = torch.arange(24, dtype=torch.bfloat16).reshape(4, 6)
    views = [base[1:, 1::2], base, base[2].expand(3, 6), base[3, 3], base.flatten().unfold(0, 3, 1)]
    copies = copies_of(views)
    assert [(c.stride(), c.tolist()) for c in copies] == [(v.stride(), v.tolist()) for v in views]
    copies[1].zero_()
    assert base.any()
    assert not any(copy.any() for copy in copies)


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_a_broadcast_stays_a_view_of_what_is_restored(check, corpus, library):
    module = pytest.importorskip(library)

    def inputs():
        row = module.asarray(corpus.random(5))
        return module.broadcast_to(row, (3, 5)), row

    def kernel(rows, row):
        row *= 2
        return rows + 0

    check(kernel, inputs, kernel)
    with pytest.raises(AssertionError, match="call 1 was wrong"):
        check(lambda rows, row: rows + 0, inputs, kernel)


def test_the_reference_draws_from_the_seed_that_setup_sets(check, corpus):
    state = {}

    def dropout(x):
        return x * (state["generator"].random(x.shape) < 0.5)

    def seed():
        state["generator"] = np.random.default_rng(7)

    assert (
        0 < np.count_nonzero(check(dropout, lambda: (corpus.random(99),), dropout, setup=seed)) < 99
    )


class Batch:
    def __init__(self, x):
        self.x, self.out, self.steps = x, np.zeros_like(x), 0


class Slotted:
    __slots__ = ("out", "steps", "x")
    __init__ = Batch.__init__


def accumulate(batch):
    batch.steps += 1
    batch.out += batch.steps * batch.x
    return batch.out


def rebind(batch):
    batch.out = batch.out + batch.x
    return batch.out


@pytest.mark.parametrize("kind", [Batch, Slotted])
@pytest.mark.parametrize("kernel", [accumulate, rebind])
def test_what_an_object_holds_is_restored(check, corpus, kind, kernel):
    def inputs():
        return (kind(corpus.random(9)),)

    check(kernel, inputs, kernel)
    with pytest.raises(AssertionError, match="call 1 was wrong"):
        check(lambda batch: batch.out, inputs, kernel)


def test_an_object_keeps_what_it_only_caches(check, corpus):
    model, packings = Batch(corpus.random(9)), []

    def kernel(model, x):
        if not hasattr(model, "packed"):
            model.packed = model.x.copy()
            packings.append(1)
        return model.packed * x

    check(kernel, lambda: (model, corpus.random(9)), lambda model, x: model.x * x)
    assert packings == [1]


def test_a_buffer_that_cannot_be_found_is_tried_before_the_reference_fills_it(check, corpus):
    def inputs():
        return corpus.random(9), array.array("f", [0] * 9)

    def double(x, out):
        np.frombuffer(out, "float32")[:] = 2 * x
        return out

    check(double, inputs, double)
    with pytest.raises(AssertionError, match="wrong, when it ran before expect"):
        check(lambda x, out: out, inputs, double)


def test_large_weights_are_not_copied(torch, monkeypatch):
    monkeypatch.setattr(objects, "_MOST_WEIGHT_BYTES", 10)
    model = torch.nn.BatchNorm1d(4)
    assert len(objects.ObjectState([model]).digest) == len(list(model.buffers()))


@pytest.mark.parametrize("returns", [True, False])
def test_gradients_do_not_pile_up(check, leaf, returns):
    def full(x):
        (x * x).sum().backward()
        return x.grad if returns else None

    check(full, lambda: (leaf(),), lambda x: 2 * x)
    check(full, lambda: (leaf(),), full)
    with pytest.raises(AssertionError, match="call 1 was wrong"):
        check(full, lambda: (leaf(),), lambda x: 3 * x)


def test_nor_do_those_of_a_model_or_those_that_were_there(check, leaf, torch):
    model = torch.nn.Linear(9, 1)

    def full(x, model=model):
        model(x).sum().backward()
        return model.weight.grad[0]

    check(lambda x: full(x, model), lambda: (leaf(),), lambda x: x)
    model.weight.grad = torch.ones(1, 9)
    check(full, lambda: (leaf(), model), lambda x, model: x + 1)


@pytest.mark.parametrize("settings", [{}, {"calls": 7}])
@pytest.mark.parametrize("graph", ["retained", "freed", "overwritten"])
def test_a_backward_pass_alone(check, leaf, torch, tmp_path, graph, settings):
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x.clone())
            return x * x

        @staticmethod
        def backward(context, dy):
            (x,) = context.saved_tensors
            return x.data.mul_(2 * dy) if graph == "overwritten" else 2 * x * dy

    def inputs():
        made.append(x := leaf())
        return x, Square.apply(x).sum(), x.square().sum()

    def backward(x, y, _):
        y.backward(retain_graph=graph != "freed")
        return x.grad

    made = []
    result = check(backward, inputs, lambda x, _, y: torch.autograd.grad(y, x)[0], **settings)
    assert_close(result, 2 * Corpus(tmp_path).random(9))
    assert (len(made) <= 4) == (graph == "retained")


def test_a_sparse_gradient_is_restored(check, torch):
    table, rows = torch.nn.Embedding(3, 1, sparse=True), torch.tensor([1])

    def full():
        table(rows).sum().backward()
        return table.weight.grad

    full()
    check(lambda _: full(), lambda: (0,), lambda _: [[0.0], [2.0], [0.0]])


def test_the_corpus_takes_the_types_of_pytorch_and_jax(torch, corpus):
    jnp = pytest.importorskip("jax.numpy")
    for name in ("bfloat16", "float32", "int64", "float8_e4m3fn"):
        drawn = [corpus.random(9, t, 1) for t in (name, getattr(torch, name), getattr(jnp, name))]
        assert len({(each.dtype, each.tobytes()) for each in drawn}) == 1
    with pytest.raises(GpuperfError, match="qint8"):
        corpus.random(9, torch.qint8)
