// Any shape: a group keeps a 2-D tile of the input in shared memory, and uses it at every filter
// position. Each thread takes one row of the output tile.

#define TILE_H ((DOWN - 1) * STRIDE + FILTER)
#define TILE_W ((SCALARS - 1) * STRIDE + FILTER)
#define PIECES ((OUT_W + SCALARS - 1) / SCALARS)

KERNEL void tconv(
    GLOBAL const float *RESTRICT images, GLOBAL const vec *RESTRICT filters,
    GLOBAL const vec *RESTRICT biases, GLOBAL float *RESTRICT out
) {
    SHARED float tile[DEPTH][TILE_H][TILE_W];
    const int top = GROUP_X / PIECES * DOWN, left = GROUP_X % PIECES * SCALARS;
    const int vector = GROUP_Y * GROUP_VECTORS + MY_ACROSS * VECTORS;
    images += GROUP_Z * IN_C * IN_H * IN_W;
    filters += GROUP_Y * TAPS * GROUP_VECTORS + MY_ACROSS * VECTORS;

    vec sums[SCALARS][VECTORS];
    EACH(s, SCALARS) EACH(v, VECTORS) sums[s][v] = biases[vector + v];
    for (int first = 0; first < IN_C; first += DEPTH) {
        const int channels = IN_C - first < DEPTH ? IN_C - first : DEPTH;
        for (int line = MY_DOWN; line < channels * TILE_H; line += DOWN) {
            const int c = line / TILE_H, y = top * STRIDE - PAD + line % TILE_H;
            for (int i = MY_ACROSS; i < TILE_W; i += ACROSS) {
                const int x = left * STRIDE - PAD + i;
                const bool inside = y >= 0 && y < IN_H && x >= 0 && x < IN_W;
                tile[c][line % TILE_H][i] =
                    inside ? images[((first + c) * IN_H + y) * IN_W + x] : 0.0f;
            }
        }
        BARRIER();
        for (int c = 0; c < channels; c++)
            for (int dy = 0; dy < FILTER; dy++)
                for (int dx = 0; dx < FILTER; dx++) {
                    const int tap = ((first + c) * FILTER + dy) * FILTER + dx;
                    ACCUMULATE(sums, tile[c][MY_DOWN * STRIDE + dy][s * STRIDE + dx],
                               filters[tap * GROUP_VECTORS + v])
                }
        BARRIER();
    }
    const int y = top + MY_DOWN;
    store_channel_lanes(sums, out, vector * WIDTH, y * OUT_W + left, 0, y < OUT_H ? OUT_W - left : 0);
}
