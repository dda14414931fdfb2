// x ← OPERATION(x, a, b), rounds × UNROLL times, on CHAINS independent values a work-item.
#define add(x, a, b) ((x) + (b))
#define multiply(x, a, b) ((a) * (x))
#define multiply_add(x, a, b) fma(a, x, b)

__kernel void chains(__global float *values, float a, float b, int rounds) {
    size_t item = get_global_id(0), items = get_global_size(0);
    float x[CHAINS];
    #pragma unroll
    for (int k = 0; k < CHAINS; k++) x[k] = values[k * items + item];
    for (int r = 0; r < rounds; r++) {
        #pragma unroll
        for (int i = 0; i < UNROLL * CHAINS; i++) x[i % CHAINS] = OPERATION(x[i % CHAINS], a, b);
    }
    #pragma unroll
    for (int k = 0; k < CHAINS; k++) values[k * items + item] = x[k];
}
