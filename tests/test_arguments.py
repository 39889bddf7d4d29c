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


@pytest.mark.parametrize("place", ["module", "list", "closure", "beside a written argument"])
def test_every_gradient_is_checked(check, leaf, torch, place):
    layer = torch.nn.Linear(9, 1, bias=False)
    holder = {"module": layer, "closure": None}.get(place, [layer.weight])
    own = layer if place == "closure" else None

    def step(change):
        def call(x, holder, steps):
            used = holder[0] if isinstance(holder, list) else (holder or own).weight
            steps += place == "beside a written argument"
            (x * change(used)).sum().backward()

        return call

    def inputs():
        return leaf(), holder, np.zeros(1)

    right = step(lambda w: w)
    check(right, inputs, right)
    layer.zero_grad()
    with pytest.raises(AssertionError, match="it left 1 of 2 gradients"):
        check(step(torch.detach), inputs, right)
    with pytest.raises(AssertionError, match="in its gradients"):
        check(step(lambda w: 2 * w - w.detach()), inputs, right)


LAYERS = {}


def test_gradients_of_global_default_and_reference_layers_are_reset(
    check, leaf, torch, monkeypatch
):
    def full(x, layer=torch.nn.Linear(9, 1)):  # noqa: B008
        layer(x).sum().backward()
        return layer.weight.grad[0]

    monkeypatch.setitem(LAYERS, "ours", torch.nn.Linear(9, 1))
    theirs = torch.nn.Linear(9, 1)
    check(full, lambda: (leaf(),), lambda x: x)
    check(lambda x: full(x, LAYERS["ours"]), lambda: (leaf(),), lambda x: full(x, theirs))


def test_an_output_can_still_be_resized(check, leaf, torch):
    def inputs():
        return leaf().detach(), torch.empty(0)

    out = check(lambda x, out: torch.mul(x, 2, out=out), inputs, lambda x, out: 2 * x)
    assert len(out.resize_(999)) == 999


class Cursor:
    steps = 0


@pytest.mark.parametrize("settings", [{}, {"calls": 7}])
@pytest.mark.parametrize("kind", ["object", "generator", "attribute"])
def test_arguments_that_cannot_be_restored_are_made_anew(
    check, corpus, torch, tmp_path, kind, settings
):
    def inputs():
        state = {"object": Cursor(), "generator": np.random.default_rng(1)}.get(kind, torch.ones(1))
        if kind == "attribute":
            state.steps = 0
        return corpus.random(9), state

    def kernel(x, state):
        if kind == "generator":
            return x * (state.random() == np.random.default_rng(1).random())
        state.steps += 1
        return x * state.steps

    assert_close(check(kernel, inputs, lambda x, _: x, **settings), Corpus(tmp_path).random(9))


@pytest.mark.parametrize("fault", ["for each array", "once", "from then on"])
def test_new_arguments_excuse_no_state_of_the_kernel(check, corpus, fault):
    seen = []

    def kernel(x, cursor):
        is_repeated = any(x is earlier for earlier in seen)
        seen.append(x)
        if fault == "for each array":
            return x + is_repeated
        cursor.steps += 1
        return x + (len(seen) == 4 if fault == "once" else len(seen) >= 4)

    with pytest.raises(AssertionError, match="call 4 was wrong"):
        check(kernel, lambda: (corpus.random(9), Cursor()), lambda x, _: x)


@pytest.mark.parametrize("change", ["a list in the context", "the graph"])
def test_a_graph_that_a_call_changes_is_made_anew(check, leaf, torch, change):
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.buffers = [torch.ones(9)]
            return 2 * x

        @staticmethod
        def backward(context, dy):
            return 2 * dy if change == "the graph" else context.buffers[0].mul_(2 * dy)

    def backward(x, y):
        y = y.mul_(3) if change == "the graph" else 3 * y
        return torch.autograd.grad(y.sum(), x, retain_graph=True)[0]

    check(backward, lambda: (x := leaf(), Double.apply(x)), lambda x, y: torch.full_like(x, 6))
