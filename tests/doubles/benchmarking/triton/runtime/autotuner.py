from ..testing import do_bench


def tune(kernel):
    return do_bench(kernel, quantiles=(0.5, 0.2, 0.8))
