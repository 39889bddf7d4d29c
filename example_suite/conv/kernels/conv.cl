// Any shape: a matrix product that gathers its input patches into shared memory as it goes.

KERNEL void conv(
    GLOBAL const float *RESTRICT images, GLOBAL const vec *RESTRICT filters,
    GLOBAL const vec *RESTRICT biases, GLOBAL float *RESTRICT out
) {
    SHARED float patches[DEPTH][GROUP_SCALARS];
    SHARED vec weights[DEPTH][GROUP_VECTORS];
    const int vector = GROUP_Y * GROUP_VECTORS + MY_ACROSS * VECTORS;
    images += GROUP_Z * IN_C * IN_H * IN_W;
    filters += GROUP_Y * TAPS * GROUP_VECTORS;

    vec sums[SCALARS][VECTORS];
    EACH(s, SCALARS) EACH(v, VECTORS) sums[s][v] = biases[vector + v];
    for (int first_tap = 0; first_tap < TAPS; first_tap += DEPTH) {
        for (int i = THREAD; i < DEPTH * GROUP_SCALARS; i += THREADS) {
            const int tap = first_tap + i / GROUP_SCALARS;
            const int pixel = GROUP_X * GROUP_SCALARS + i % GROUP_SCALARS;
            const int y = pixel / OUT_W * STRIDE - PAD + tap / FILTER % FILTER;
            const int x = pixel % OUT_W * STRIDE - PAD + tap % FILTER;
            const bool inside = tap < TAPS && y >= 0 && y < IN_H && x >= 0 && x < IN_W;
            patches[i / GROUP_SCALARS][i % GROUP_SCALARS] =
                inside ? images[(tap / (FILTER * FILTER) * IN_H + y) * IN_W + x] : 0.0f;
        }
        for (int i = THREAD; i < DEPTH * GROUP_VECTORS; i += THREADS) {
            const int at = first_tap * GROUP_VECTORS + i;
            weights[i / GROUP_VECTORS][i % GROUP_VECTORS] =
                at < TAPS * GROUP_VECTORS ? filters[at] : splat(0.0f);
        }
        BARRIER();
        for (int k = 0; k < DEPTH; k++)
            ACCUMULATE(sums, patches[k][MY_DOWN * SCALARS + s], weights[k][MY_ACROSS * VECTORS + v])
        BARRIER();
    }
    const int pixel = GROUP_X * GROUP_SCALARS + MY_DOWN * SCALARS;
    store_channel_lanes(sums, out, vector * WIDTH, pixel, 0, PIXELS - pixel);
}
