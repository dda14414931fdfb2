// c = a + s·b, a value a work-item.
__kernel void triad(__global const float *a, __global const float *b, __global float *c, float s) {
    size_t i = get_global_id(0);
    c[i] = a[i] + s * b[i];
}

// The same with 16 bytes a work-item, which device memory needs to reach its full rate.
__kernel void triad4(__global const float4 *a, __global const float4 *b, __global float4 *c,
                     float s) {
    size_t i = get_global_id(0);
    c[i] = a[i] + s * b[i];
}
