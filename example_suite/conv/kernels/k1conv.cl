// 1x1 filters: a plain matrix product on vectors of pixels, through shared memory.

KERNEL void k1conv(
    GLOBAL const float *RESTRICT images, GLOBAL const float *RESTRICT filters,
    GLOBAL const float *RESTRICT biases, GLOBAL float *RESTRICT out
) {
    SHARED vec pixels[DEPTH][GROUP_VECTORS];
    SHARED float weights[DEPTH][GROUP_SCALARS];
    const int first_pixel = GROUP_Y * GROUP_VECTORS * WIDTH;
    const int channel = GROUP_X * GROUP_SCALARS + MY_DOWN * SCALARS;
    images += GROUP_Z * IN_C * PIXELS;
    filters += GROUP_X * IN_C * GROUP_SCALARS;

    vec sums[SCALARS][VECTORS];
    EACH(s, SCALARS) EACH(v, VECTORS) sums[s][v] = splat(biases[channel + s]);
    for (int first = 0; first < IN_C; first += DEPTH) {
        const int channels = IN_C - first < DEPTH ? IN_C - first : DEPTH;
        for (int i = THREAD; i < channels * GROUP_VECTORS; i += THREADS) {
            const int k = i / GROUP_VECTORS, pixel = first_pixel + i % GROUP_VECTORS * WIDTH;
            GLOBAL const float *plane = images + (first + k) * PIXELS;
            if (pixel + WIDTH <= PIXELS) {
                pixels[k][i % GROUP_VECTORS] = load_vec(plane + pixel);
            } else {
                vec edge;
                EACH(j, WIDTH) LANE(&edge, j) = pixel + j < PIXELS ? plane[pixel + j] : 0.0f;
                pixels[k][i % GROUP_VECTORS] = edge;
            }
        }
        for (int k = MY_DOWN; k < channels; k += DOWN)
            for (int i = MY_ACROSS; i < GROUP_SCALARS; i += ACROSS)
                weights[k][i] = filters[(first + k) * GROUP_SCALARS + i];
        BARRIER();
        for (int k = 0; k < channels; k++)
            ACCUMULATE(sums, weights[k][MY_DOWN * SCALARS + s], pixels[k][MY_ACROSS * VECTORS + v])
        BARRIER();
    }
    const int pixel = first_pixel + MY_ACROSS * LANES;
    store_pixel_lanes(sums, out, channel, pixel, 0, PIXELS - pixel);
}
