// Any shape, with no shared memory. The input is padded first, so that a thread can run along a
// piece of an output row with no bounds check, on vectors of output channels.

#define PADDED_H (IN_H + 2 * PAD)
#define PADDED_W (IN_W + 2 * PAD)
#define PIECES ((OUT_W + SCALARS - 1) / SCALARS)

// A group copies one plane. The border is zero already.
KERNEL void pad(GLOBAL const float *RESTRICT images, GLOBAL float *RESTRICT padded) {
    for (int y = MY_DOWN; y < IN_H; y += DOWN)
        for (int x = MY_ACROSS; x < IN_W; x += ACROSS)
            padded[(GROUP_X * PADDED_H + PAD + y) * PADDED_W + PAD + x] =
                images[(GROUP_X * IN_H + y) * IN_W + x];
}

KERNEL void conv_simd(
    GLOBAL const float *RESTRICT padded, GLOBAL const vec *RESTRICT filters,
    GLOBAL const vec *RESTRICT biases, GLOBAL float *RESTRICT out
) {
    const int piece = GROUP_X * DOWN + MY_DOWN, y = piece / PIECES;
    if (y >= OUT_H) return;
    // The last piece of a row steps back to stay inside it, and stores only what is its own.
    const int own_x = piece % PIECES * SCALARS;
    const int x = own_x < OUT_W - SCALARS ? own_x : OUT_W - SCALARS;
    const int vector = GROUP_Y * GROUP_VECTORS + MY_ACROSS * VECTORS;
    padded += (GROUP_Z * IN_C * PADDED_H + y * STRIDE) * PADDED_W + x * STRIDE;
    filters += GROUP_Y * TAPS * GROUP_VECTORS + MY_ACROSS * VECTORS;

    vec sums[SCALARS][VECTORS];
    EACH(s, SCALARS) EACH(v, VECTORS) sums[s][v] = biases[vector + v];
    for (int c = 0; c < IN_C; c++)
        for (int dy = 0; dy < FILTER; dy++) {
            GLOBAL const float *row = padded + (c * PADDED_H + dy) * PADDED_W;
            for (int dx = 0; dx < FILTER; dx++, row++, filters += GROUP_VECTORS)
                ACCUMULATE(sums, row[s * STRIDE], filters[v])
        }
    store_channel_lanes(sums, out, vector * WIDTH, y * OUT_W + x, own_x - x, SCALARS);
}
