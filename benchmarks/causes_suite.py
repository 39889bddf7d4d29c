"""The suite that causes.py measures. Each test has a fault, which `planted.json` switches on.

`planted` says how the first cause must read to count as the planted one.
"""

import json
import re
from pathlib import Path

import numpy as np
import pytest

SLOW = json.loads(Path(__file__).with_name("planted.json").read_text())
X = np.random.default_rng(0).random((512, 512), dtype="float32")


def planted(cause, device=None):
    def decorate(test):
        CAUSES[test.__name__] = cause
        return pytest.mark.gpuperf(devices=[device])(test) if device else test

    return decorate


CAUSES = {}

# One source for OpenCL and CUDA.
KERNELS = """
KERNEL blur(GLOBAL float *x, int steps) {
    float y = x[INDEX];
    for (int i = 0; i < steps; i++) y = y * 0.5f + 0.25f;
    x[INDEX] = y;
}
KERNEL shade(GLOBAL float *x, int steps) {
    float y = x[INDEX];
    for (int i = 0; i < steps; i++) y = y * 0.25f + 0.5f;
    x[INDEX] = y;
}
KERNEL pad(GLOBAL float *x, int steps) {
    float y = x[INDEX];
    for (int i = 0; i < steps; i++) y = y * 0.75f + 0.125f;
    x[INDEX] = y;
}
"""


class Kernels:
    def __init__(self, device):
        self.device = device
        self.x = device.put(np.ones(2**22 if device.info.is_gpu else 2**13, "float32"))
        names = ("blur", "shade", "pad")
        if device.backend == "cuda":
            import cupy

            words = 'extern "C" __global__ void', "", "blockIdx.x * blockDim.x + threadIdx.x"
            self._kernels = {name: cupy.RawKernel(self._source(*words), name) for name in names}
        else:
            import pyopencl as cl

            source = self._source("kernel void", "global", "get_global_id(0)")
            program = cl.Program(device.context, source).build()
            self._kernels = {name: cl.Kernel(program, name) for name in names}

    @staticmethod
    def _source(kernel, space, index):
        return KERNELS.replace("KERNEL", kernel).replace("GLOBAL", space).replace("INDEX", index)

    def launch(self, name, steps, items=None):
        items, kernel = items or self.x.size, self._kernels[name]
        if self.device.backend == "cuda":
            kernel((items // 64,), (64,), (self.x, np.int32(steps)))
        else:
            kernel(self.device.queue, (items,), (64,), self.x.data, np.int32(steps))

    def wait(self):
        (
            self.device.stream.synchronize
            if self.device.backend == "cuda"
            else self.device.queue.finish
        )()


def with_kernels(cause):
    return lambda test: pytest.mark.gpuperf(devices=["opencl", "cuda"])(planted(cause)(test))


@with_kernels("kernel shade")
def test_kernels_slower_kernel(gpu_device, gpu_timer):
    kernels = Kernels(gpu_device)
    gpu_timer(lambda: (kernels.launch("blur", 300), kernels.launch("shade", 500 if SLOW else 150)))


@with_kernels("kernel pad")
def test_kernels_added_launch(gpu_device, gpu_timer):
    kernels = Kernels(gpu_device)
    gpu_timer(lambda: (SLOW and kernels.launch("pad", 300), kernels.launch("blur", 300)))


@with_kernels("copy to the host")
def test_kernels_added_copy(gpu_device, gpu_timer):
    kernels, large = Kernels(gpu_device), gpu_device.put(np.ones(2**22, "float32"))
    gpu_timer(lambda: (kernels.launch("blur", 100), SLOW and large.get())[0])


@with_kernels("kernel (shade|pad)")
def test_kernels_lost_fusion(gpu_device, gpu_timer):
    kernels, names = Kernels(gpu_device), ["shade", "pad"] if SLOW else ["blur"]
    gpu_timer(lambda: [kernels.launch(name, 300) for name in names])


@with_kernels("sync ")
def test_kernels_hidden_sync(gpu_device, gpu_timer):
    kernels = Kernels(gpu_device)

    def steps():
        for _ in range(50):
            kernels.launch("blur", 1, items=64)
            if SLOW:
                kernels.wait()

    gpu_timer(steps)


def choose_tiles():
    return min(range(1, 30_000 if SLOW else 100), key=lambda tile: 4096 % tile)


@with_kernels("function choose_tiles")
def test_kernels_slow_helper(gpu_device, gpu_timer):
    kernels = Kernels(gpu_device)
    gpu_timer(lambda: (choose_tiles(), kernels.launch("blur", 100)))


def matrix(device):
    return device.put(np.tile(X, (8, 8)) if device.info.is_gpu else X)


@planted("aten::conv2d", "torch")
def test_torch_slower_kernel(gpu_device, gpu_timer):
    from torch.nn.functional import conv2d

    x, side = matrix(gpu_device), 7 if SLOW else 3
    filters = gpu_device.put(np.ones((32, 64, side, side), "float32"))
    images = x.reshape(1, 64, -1, 64)
    gpu_timer(lambda: (conv2d(images, filters, padding="same").relu(), x.softmax(1)))


@planted("aten::sort", "torch")
def test_torch_added_launch(gpu_device, gpu_timer):
    x = matrix(gpu_device)
    gpu_timer(lambda: (x.sort().values if SLOW else x) @ x)


@planted("aten::contiguous", "torch")
def test_torch_added_copy(gpu_device, gpu_timer):
    x = matrix(gpu_device)
    gpu_timer(lambda: (x.t().contiguous() if SLOW else x.t()).relu())


@planted("aten::(amax|sub|exp|sum|div)", "torch")
def test_torch_lost_fusion(gpu_device, gpu_timer):
    x = matrix(gpu_device)

    def by_parts():
        powers = (x - x.amax(1, keepdim=True)).exp()
        return powers / powers.sum(1, keepdim=True)

    gpu_timer(by_parts if SLOW else lambda: x.softmax(1))


def log_losses(losses):
    return [loss.item() for loss in losses]


@planted("aten::item|function log_losses", "torch")
def test_torch_hidden_sync(gpu_device, gpu_timer):
    x = gpu_device.put(X)
    losses = list(x.flatten()[:2000])
    gpu_timer(lambda: (x.softmax(1), SLOW and log_losses(losses))[0])


@planted("function choose_tiles", "torch")
def test_torch_slow_helper(gpu_device, gpu_timer):
    x = gpu_device.put(X)
    gpu_timer(lambda: (choose_tiles(), x @ x)[1])


@planted("aten::addmm", "torch")
def test_distilgpt2_without_its_cache(gpu_device, gpu_timer):
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").to(gpu_device.native)
    prompt = gpu_device.put(np.arange(100, 164)[None])
    options = {"max_new_tokens": 4, "min_new_tokens": 4, "pad_token_id": 0, "use_cache": not SLOW}
    gpu_timer(lambda: model.generate(prompt, **options), min_samples=3)


def time_jitted(device, timer, function):
    import jax

    x, jitted = matrix(device), jax.jit(function)
    timer(lambda: jitted(x))


@planted("dot|gemm|ynn|xnn|nvjet|cutlass", "jax")
def test_jax_slower_kernel(gpu_device, gpu_timer):
    share = 1 if SLOW else 4
    time_jitted(gpu_device, gpu_timer, lambda x: (x[: len(x) // share] @ x, x**2 + 1))


@planted("(?i)sort", "jax")
def test_jax_added_launch(gpu_device, gpu_timer):
    time_jitted(gpu_device, gpu_timer, lambda x: (x @ x, x[: len(x) // 8].sort() if SLOW else 0))


@planted("(operation|kernel) .*(add|multiply|tanh)", "jax")
def test_jax_lost_fusion(gpu_device, gpu_timer):
    import jax

    def gate(x):
        return jax.numpy.tanh(x * x + x) * x + x

    x, function = matrix(gpu_device), gate if SLOW else jax.jit(gate)
    gpu_timer(lambda: function(x))


@planted("function choose_tiles", "jax")
def test_jax_slow_helper(gpu_device, gpu_timer):
    x = gpu_device.put(X)
    gpu_timer(lambda: (choose_tiles(), x @ x)[1])


def time_model(load, folder, body, **options):
    import onnx

    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 17]>
        m (float[512, 512] x) => (float[N, M] y) {{ [dense] a = MatMul(x, x)  {body} }}""")
    onnx.save(model, folder / "m.onnx")
    load(folder / "m.onnx", {"intra_op_num_threads": 1, **options}).time({"x": X})


@planted("layer rank", "cpu")
def test_onnx_slower_kernel(gpu_model, tmp_path):
    body = f"k = Constant<value_ints=[{256 if SLOW else 1}]>()  [rank] y, i = TopK(a, k)"
    time_model(gpu_model, tmp_path, body)


@planted("layer extra", "cpu")
def test_onnx_added_launch(gpu_model, tmp_path):
    body = "[extra] b = MatMul(a, x)  [out] y = Relu(b)" if SLOW else "[out] y = Relu(a)"
    time_model(gpu_model, tmp_path, body)


def parse(lines):
    if SLOW:
        return [re.fullmatch(r"(\w+)\s*=\s*(\d+)", line).groups() for line in lines]
    return [line.split("=") for line in lines]


def unique(items):
    return [x for at, x in enumerate(items) if x not in items[:at]] if SLOW else list({*items})


def spread(values):
    return np.percentile(values, 100) if SLOW else values.max()


def checksum(numbers):
    return sum(n * n % 7 for n in numbers)


@planted("function parse")
def test_python_slow_helper(gpu_timer):
    lines = [f"key{n}={n}" for n in range(3000)]
    gpu_timer(lambda: (parse(lines), checksum(range(5000))))


@planted("function unique")
def test_python_quadratic(gpu_timer):
    gpu_timer(lambda: (unique(list(range(500))), checksum(range(10_000))))


@planted("function spread")
def test_python_slow_library_call(gpu_timer):
    gpu_timer(lambda: (spread(X), checksum(range(10_000))))


@planted("function checksum")
def test_python_repeated_call(gpu_timer):
    gpu_timer(lambda: (np.sort(X), [checksum(range(5000)) for _ in range(10 if SLOW else 1)]))
