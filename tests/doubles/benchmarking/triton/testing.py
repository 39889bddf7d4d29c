from collections import namedtuple
from functools import partial
from types import SimpleNamespace

Benchmark = namedtuple("Benchmark", "x_names x_vals line_arg line_vals plot_name args")


def do_bench(fn, warmup=25, rep=100, grad_to_none=None, quantiles=None, return_mode="mean"):
    fn()
    return "Triton's own"


def do_bench_cudagraph(fn, rep=20, grad_to_none=None, quantiles=None, return_mode="mean"):
    return do_bench(fn)


def _run(fn, bench, **kwargs):
    """Its variables are named as in Triton, where the plugin reads them."""
    for x in bench.x_vals:
        x_args = dict.fromkeys(bench.x_names, x)
        for y in bench.line_vals:
            print(x, y, round(fn(**x_args, **{bench.line_arg: y}, **bench.args, **kwargs), 3))


def perf_report(bench):
    return lambda fn: SimpleNamespace(run=partial(_run, fn, bench))
