// Every variant keeps a tile of sums in registers: SCALARS by VECTORS vectors per thread.
// A group has DOWN threads along the scalars, and ACROSS along the vectors.

#define THREADS (ACROSS * DOWN)
#define MY_ACROSS (THREAD % ACROSS)
#define MY_DOWN (THREAD / ACROSS)
#define LANES (VECTORS * WIDTH)
#define GROUP_VECTORS (ACROSS * VECTORS)
#define GROUP_SCALARS (DOWN * SCALARS)

#define TAPS (IN_C * FILTER * FILTER)
#define PIXELS (OUT_H * OUT_W)

// One step of the matrix product. The arguments are expressions of `s` and of `v`.
#define ACCUMULATE(sums, scalar, vector)                                          \
    {                                                                             \
        vec loaded[VECTORS];                                                      \
        EACH(v, VECTORS) loaded[v] = (vector);                                    \
        EACH(s, SCALARS) {                                                        \
            const float factor = (scalar);                                        \
            EACH(v, VECTORS) sums[s][v] = multiply_add(factor, loaded[v], sums[s][v]); \
        }                                                                         \
    }

FUNCTION float relu(float x) { return x < 0.0f ? 0.0f : x; }

// For a tile whose lanes are channels. Its pixels `from` to `to` are stored.
FUNCTION void store_channel_lanes(
    vec sums[SCALARS][VECTORS], GLOBAL float *out, int channel, int pixel, int from, int to
) {
    vec tile[SCALARS][VECTORS];  // a copy, so that `sums` can stay in registers
    EACH(s, SCALARS) EACH(v, VECTORS) tile[s][v] = sums[s][v];
    for (int c = 0; c < LANES && channel + c < OUT_C; c++)
        EACH(s, SCALARS)
            if (s >= from && s < to)
                out[(GROUP_Z * OUT_C + channel + c) * PIXELS + pixel + s] = relu(LANE(tile[s], c));
}

// For a tile whose lanes are pixels.
FUNCTION void store_pixel_lanes(
    vec sums[SCALARS][VECTORS], GLOBAL float *out, int channel, int pixel, int from, int to
) {
    vec tile[SCALARS][VECTORS];  // a copy, so that `sums` can stay in registers
    EACH(s, SCALARS) EACH(v, VECTORS) tile[s][v] = sums[s][v];
    for (int s = 0; s < SCALARS && channel + s < OUT_C; s++) {
        GLOBAL float *row = out + (GROUP_Z * OUT_C + channel + s) * PIXELS + pixel;
        if (from == 0 && to >= LANES)
            EACH(i, LANES) row[i] = relu(LANE(tile[s], i));
        else
            for (int i = from; i < LANES && i < to; i++) row[i] = relu(LANE(tile[s], i));
    }
}
