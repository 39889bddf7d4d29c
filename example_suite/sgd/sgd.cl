// Both kernels compute in float32, and round as they store.

#if defined(FLOAT32)
typedef float stored;
FUNCTION float load(GLOBAL const stored *p) { return *p; }
FUNCTION void store(float value, GLOBAL stored *p) { *p = value; }
#elif defined(FLOAT16)
typedef unsigned short stored;
FUNCTION float load(GLOBAL const stored *p) { return load_half(p); }
FUNCTION void store(float value, GLOBAL stored *p) { store_half(value, p); }
#elif defined(BFLOAT16)
typedef unsigned short stored;
FUNCTION float load(GLOBAL const stored *p) { return float_from_bits((unsigned)*p << 16); }
FUNCTION void store(float value, GLOBAL stored *p) {  // to nearest, ties to even
    const unsigned bits = bits_of_float(value);
    *p = value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
#endif

// Where element `i` lies. A strided tensor has gaps between its elements and between its rows.
#if STEP == 1
#define PLACE(i) (i)
#else
#define PLACE(i) ((unsigned)(i) / COLUMNS * PITCH + (unsigned)(i) % COLUMNS * STEP)
#endif

// Neighbouring threads take neighbouring elements, as a GPU needs. A CPU runs one thread to a
// group, which makes this a plain loop that its compiler can vectorise.
#define FOR_MY_ELEMENTS(i)                                      \
    const int start = GROUP_X * SPAN;                           \
    const int end = start + SPAN < count ? start + SPAN : count; \
    for (int i = start + THREAD; i < end; i += THREADS)

KERNEL void fused_step(
    GLOBAL stored *RESTRICT params, GLOBAL const stored *RESTRICT gradient,
    GLOBAL stored *RESTRICT velocity, int count, float lr, float momentum, float dampening,
    float weight_decay, int nesterov, int first_step
) {
    FOR_MY_ELEMENTS(i) {
        const int at = PLACE(i);
        const float value = load(params + at);
        float change = load(gradient + at) + weight_decay * value;
        if (momentum != 0.0f) {
            const float carried = momentum * load(velocity + at) + (1.0f - dampening) * change;
            const float speed = first_step ? change : carried;
            store(speed, velocity + at);
            change = nesterov ? change + momentum * speed : speed;
        }
        store(value - lr * change, params + at);
    }
}

// What an unfused optimiser is made of: y = a * y + b * x.
KERNEL void scale_add(
    GLOBAL stored *RESTRICT y, GLOBAL const stored *RESTRICT x, int count, float a, float b
) {
    FOR_MY_ELEMENTS(i) {
        const int at = PLACE(i);
        store(a * load(y + at) + b * load(x + at), y + at);
    }
}

// The same, into a third tensor.
KERNEL void add_into(
    GLOBAL stored *RESTRICT out, GLOBAL const stored *RESTRICT y, GLOBAL const stored *RESTRICT x,
    int count, float b
) {
    FOR_MY_ELEMENTS(i) {
        const int at = PLACE(i);
        store(load(y + at) + b * load(x + at), out + at);
    }
}
