class _PerfCaseResult:
    def __init__(self, name, ts, devices):
        self.name, self.gpu_times = name, ts[1:]


def benchmark(func, args=(), kwargs={}, *, name=None, devices=None):  # noqa: B006
    return "CuPy's own"
