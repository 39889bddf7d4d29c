// 1x1 filters, with no shared memory: vectors of pixels come straight from the input planes.

KERNEL void k1conv_simd(
    GLOBAL const float *RESTRICT images, GLOBAL const float *RESTRICT filters,
    GLOBAL const float *RESTRICT biases, GLOBAL float *RESTRICT out
) {
    const int own_pixel = (GROUP_Y * ACROSS + MY_ACROSS) * LANES;
    const int channel = GROUP_X * GROUP_SCALARS + MY_DOWN * SCALARS;
    if (own_pixel >= PIXELS || channel >= OUT_C) return;
    // The last tile of a plane steps back to stay inside it, and stores only what is its own.
    const int pixel = own_pixel < PIXELS - LANES ? own_pixel : PIXELS - LANES;
    images += GROUP_Z * IN_C * PIXELS + pixel;
    filters += GROUP_X * IN_C * GROUP_SCALARS + MY_DOWN * SCALARS;

    vec sums[SCALARS][VECTORS];
    EACH(s, SCALARS) EACH(v, VECTORS) sums[s][v] = splat(biases[channel + s]);
    for (int c = 0; c < IN_C; c++, images += PIXELS, filters += GROUP_SCALARS)
        ACCUMULATE(sums, filters[s], load_vec(images + v * WIDTH))
    store_pixel_lanes(sums, out, channel, pixel, own_pixel - pixel, LANES);
}
