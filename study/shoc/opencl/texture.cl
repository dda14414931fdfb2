// Each work-item walks from its own texel, and sums the first CHANNELS channels (1 or 4).
__constant sampler_t nearest =
    CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;

__kernel void walk(__read_only image2d_t image, __global float *sums, int fetches) {
    int side = get_global_size(0), x = get_global_id(0), y = get_global_id(1), own = y * side + x;
    float total = 0;
    for (int i = 0; i < fetches; i++) {
        float4 texel = read_imagef(image, nearest, (int2)(x, y));
        total += CHANNELS == 1 ? texel.x : (texel.x + texel.y) + (texel.z + texel.w);
        x = (3 * x + 29) & (side - 1);
        y = (5 * y + 11) & (side - 1);
    }
    sums[own] = total;
}
