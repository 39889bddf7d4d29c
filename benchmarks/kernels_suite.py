"""The kernels that kernels.py edits. It copies the example suite's matmul.py beside them."""

import numpy as np
import triton
import triton.language as tl
from matmul import matmul

VENDORS, CARDS = ["sm_90", "gfx942"], ["sm_80", "sm_90"]


def test_matmul(gpu_kernel):
    a, b, out = np.empty((3, 1024, 1024), np.float16)
    tile = {"ROWS": 64, "COLUMNS": 64, "DEPTH": 32, "num_stages": 2}
    arguments = {"a": a, "b": b, "out": out, "m": 1024, "n": 1024, "k": 1024, **tile}
    gpu_kernel(matmul.fn, arch=VENDORS, arguments=arguments)


@triton.jit
def softmax(x, out, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    at = tl.program_id(0) * width + columns
    row = tl.load(x + at, columns < width, -float("inf")) * 0.125
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(out + at, powers / tl.sum(powers, 0), columns < width)


def test_softmax(gpu_kernel):
    x, out = np.empty((2, 64, 1024), np.float32)
    gpu_kernel(softmax, arch=VENDORS, arguments={"x": x, "out": out, "width": 1024, "BLOCK": 1024})


GELU = """
__global__ void gelu(const float *x, float *out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float v = x[i];
    out[i] = 0.5f * v * (1.0f + tanhf(0.79788f * (v + 0.044715f * v * v * v)));
}
"""
HGEMM = """
#include <mma.h>
using namespace nvcuda::wmma;
__global__ void hgemm(const half *a, const half *b, float *c, int n) {
    a += blockIdx.y * 16 * n, b += blockIdx.x * 16, c += blockIdx.y * 16 * n + blockIdx.x * 16;
#if __CUDA_ARCH__ >= 700
    fragment<matrix_a, 16, 16, 16, half, row_major> left;
    fragment<matrix_b, 16, 16, 16, half, row_major> right;
    fragment<accumulator, 16, 16, 16, float> sum;
    fill_fragment(sum, 0.0f);
    #pragma unroll 2
    for (int k = 0; k < n; k += 16) {
        load_matrix_sync(left, a + k, n);
        load_matrix_sync(right, b + k * n, n);
        mma_sync(sum, left, right, sum);
    }
    store_matrix_sync(c, sum, n, mem_row_major);
#else
    for (int i = threadIdx.x; i < 256; i += 32) {
        float sum = 0;
        for (int k = 0; k < n; k++) sum += float(a[i / 16 * n + k]) * float(b[k * n + i % 16]);
        c[i / 16 * n + i % 16] = sum;
    }
#endif
}
"""
SGEMM = """
const int DEPTH = 8;
__global__ void __launch_bounds__(256) sgemm(const float *a, const float *b, float *c, int n) {
    __shared__ float left[DEPTH][128], right[DEPTH][128];
    int x = threadIdx.x % 16 * 8, y = threadIdx.x / 16 * 8;
    a += blockIdx.y * 128, b += blockIdx.x * 128, c += blockIdx.y * 128 * n + blockIdx.x * 128;
    float sum[8][8] = {};
    for (int start = 0; start < n; start += DEPTH) {
        for (int i = threadIdx.x; i < DEPTH * 128; i += 256) {
            left[i / 128][i % 128] = a[(start + i / 128) * n + i % 128];
            right[i / 128][i % 128] = b[(start + i / 128) * n + i % 128];
        }
        __syncthreads();
        for (int k = 0; k < DEPTH; k++)
            for (int i = 0; i < 8; i++)
                for (int j = 0; j < 8; j++) sum[i][j] += left[k][y + i] * right[k][x + j];
        __syncthreads();
    }
    for (int i = 0; i < 8; i++)
        for (int j = 0; j < 8; j++) c[(y + i) * n + x + j] = sum[i][j];
}
"""
HISTOGRAM = """
const int BINS = 1024;
__global__ void histogram(const unsigned *x, unsigned *out, int n) {
    __shared__ unsigned bins[BINS];
    for (int i = threadIdx.x; i < BINS; i += blockDim.x) bins[i] = 0;
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        atomicAdd(&bins[x[i] % BINS], 1);
    __syncthreads();
    for (int i = threadIdx.x; i < BINS; i += blockDim.x) atomicAdd(&out[i], bins[i]);
}
"""


def test_gelu(gpu_kernel):
    gpu_kernel(GELU, arch=CARDS)


def test_hgemm(gpu_kernel):
    gpu_kernel(HGEMM, arch=CARDS, threads=32)


def test_sgemm(gpu_kernel):
    gpu_kernel(SGEMM, arch=CARDS)


def test_histogram(gpu_kernel):
    gpu_kernel(HISTOGRAM, arch=CARDS)
