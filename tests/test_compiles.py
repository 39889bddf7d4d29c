"""`watch=["compiles"]`."""

import json
import sys

import pytest

from pytest_gpuperf.profiling import compiles

CALLS = """import json, torch, jax
from pytest_gpuperf.profiling import compiles

def plain(x):
    return x * 2
def breaks(x):
    return x * 2 if x.sum() > 0 else x
def breaks_in_a_loop(x):
    for _ in range(3):
        x = x * 2
        print(end="")
    return x
def scales(x, mode):
    return x * len(mode)
def doubles(x):
    return jax.numpy.sin(x) * 2
def taken():
    found = compiles.take()
    count = found.totals["compiles"]
    former = count if found.former_compiles is None else found.former_compiles
    return count, found.compiled, found.graphs, former

compiles.listen()
x, found = torch.ones(3), {}
for function in (plain, breaks, breaks_in_a_loop, scales):
    calls = [[x, "a"], [x, "bb"]] if function is scales else [[x]]
    compiled = torch.compile(function, backend="eager")
    for arguments in 2 * calls:
        compiled(*arguments)
    found[function.__name__] = taken()
for size in (1, 2, 1):
    jax.jit(doubles)(jax.numpy.ones(size))
found["doubles"] = taken()

whole = torch.compile(plain, backend="eager", fullgraph=True, dynamic=False)
for _ in range(2):
    torch._dynamo.reset()
    torch._dynamo.utils.counters.clear()
    whole(x)
torch.compile(breaks_in_a_loop, backend="eager")(x)
found["mixed"] = taken()
from pytest_gpuperf.devices import registry
registry.open_device(registry.resolve("jax")).synchronize()
for _ in range(3):
    jax.lax.scan(lambda total, value: (total + value, total), 0.0, jax.numpy.ones(2))
    compiles.first_call_ended()
print(json.dumps(found | {"loop": taken()}))
"""
# It logs as JAX does, which the first test shows.
JAX = """
import logging
seen, log = set(), logging.getLogger("jax.x")
def run(size):
    if size not in seen:
        seen.add(size)
        log.warning(f"TRACING CACHE MISS: f defined at {__file__}:7, now {size}")
        log.warning("Compiling jit(f) with global shapes")
"""
TEST = """
import itertools, jit
def test_a(gpu_timer):
    sizes = itertools.cycle(os.environ.get("SIZES", "1"))
    jit.run("1")
    gpu_timer(lambda: jit.run(next(sizes)) or spend(1), watch=["compiles"])
"""


@pytest.mark.slow
def test_breaks_and_recompilations_are_counted_with_their_reason_and_line(project):
    pytest.importorskip("torch")
    script = project.write("calls.py", CALLS)
    outcome = project.call("sh", "-c", f"{sys.executable} {script} 2> log", **compiles.VARIABLES)
    found = json.loads(outcome.output)
    assert found.pop("plain") == [1, [], 1, 1]
    assert found.pop("mixed")[::2] == [4, 2]
    count, reasons, graphs, former = found.pop("loop")
    assert (count - former, graphs) == (2, 0)
    assert "JAX compiled scan after the first call" in reasons
    said = {
        "breaks": ("calls.py:7", "Data-dependent branching"),
        "breaks_in_a_loop": ("calls.py:11", "print"),
        "scales": ("calls.py:13", "mode == 'a'"),
        "doubles": ("calls.py:15", "now f32[2] and before f32[1]"),
    }
    for name, (count, reasons, _, former) in found.items():
        assert count == former == 2, name
        assert any(all(part in reason for part in said[name]) for reason in reasons), reasons
    assert str(project.path) not in outcome.output


def test_one_more_compilation_fails_the_test(project):
    project.write("jit.py", JAX)
    project.record(TEST)
    outcome = project.gate(SIZES="1112")
    assert "regressed: compiles 1 -> 2 TRACING CACHE MISS: f defined at jit.py:7, now 2" in outcome
