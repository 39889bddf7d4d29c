// The few words in which OpenCL C and CUDA differ. `vec` holds WIDTH floats.

#define EACH(i, n) _Pragma("unroll") for (int i = 0; i < (n); i++)
#define LANE(vectors, i) ((float *)(vectors))[i]

#ifdef __OPENCL_VERSION__

#define KERNEL kernel
#define FUNCTION static inline __attribute__((always_inline))
#define GLOBAL global
#define SHARED local
#define RESTRICT restrict
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define THREAD ((int)get_local_id(0))
#define GROUP_X ((int)get_group_id(0))
#define GROUP_Y ((int)get_group_id(1))
#define GROUP_Z ((int)get_group_id(2))

#define float_from_bits as_float
#define bits_of_float as_uint
#define load_half(p) vload_half(0, (global const half *)(p))
#define store_half(value, p) vstore_half(value, 0, (global half *)(p))

#ifdef WIDTH
#define PASTE(a, b) a##b
#define WIDE(name, width) PASTE(name, width)
typedef WIDE(float, WIDTH) vec;
#define splat(a) ((vec)(a))
#define multiply_add(a, b, c) ((a) * (b) + (c))
// Not vload or vstore: PoCL 3.0 miscompiles their widest forms for a CPU that is newer than it.
typedef vec __attribute__((aligned(4))) unaligned_vec;
#define load_vec(p) (*(global const unaligned_vec *)(p))
#endif

#else

#define KERNEL extern "C" __global__
#define FUNCTION __device__ __forceinline__
#define GLOBAL
#define SHARED __shared__
#define RESTRICT __restrict__
#define BARRIER() __syncthreads()
#define THREAD ((int)threadIdx.x)
#define GROUP_X ((int)blockIdx.x)
#define GROUP_Y ((int)blockIdx.y)
#define GROUP_Z ((int)blockIdx.z)

#define float_from_bits __uint_as_float
#define bits_of_float __float_as_uint

// In PTX, so that NVRTC needs no header.
FUNCTION float load_half(const unsigned short *p) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(*p));
    return value;
}

FUNCTION void store_half(float value, unsigned short *p) {
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(*p) : "f"(value));
}

#ifdef WIDTH
struct __align__(4 * WIDTH) vec { float lane[WIDTH]; };

FUNCTION vec splat(float a) {
    vec v;
    EACH(i, WIDTH) v.lane[i] = a;
    return v;
}

FUNCTION vec multiply_add(float a, vec b, vec c) {
    EACH(i, WIDTH) c.lane[i] += a * b.lane[i];
    return c;
}

FUNCTION vec load_vec(const float *p) {
    vec v;
    EACH(i, WIDTH) v.lane[i] = p[i];
    return v;
}
#endif

#endif
