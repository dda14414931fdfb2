// A work-group of 64 transforms one row of 512 in place, as kernels/fft.py does.
#define EACH(j, from) _Pragma("unroll") for (int j = from; j < 8; j++)

float2 times(float2 a, float2 b) { return (float2)(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }

float2 times_minus_i(float2 a) { return (float2)(a.y, -a.x); }

// The transform of four values, into every second place of out.
void forward4(float2 a, float2 b, float2 c, float2 d, float2 *out) {
    float2 turned = times_minus_i(b - d);
    out[0] = (a + c) + (b + d), out[2] = (a - c) + turned;
    out[4] = (a + c) - (b + d), out[6] = (a - c) - turned;
}

void forward8(float2 *v) {
    float2 d0 = v[0] - v[4], d1 = v[1] - v[5], d2 = v[2] - v[6], d3 = v[3] - v[7];
    forward4(v[0] + v[4], v[1] + v[5], v[2] + v[6], v[3] + v[7], v);
    forward4(d0, M_SQRT1_2_F * (times_minus_i(d1) + d1), times_minus_i(d2),
             M_SQRT1_2_F * (times_minus_i(d3) - d3), v + 1);
}

// v[j] *= root^j
void twiddle(float2 *v, float2 root) {
    float2 powers[8];
    EACH(j, 1) {
        powers[j] = j == 1 ? root : times(powers[j / 2], powers[j - j / 2]);
        v[j] = times(v[j], powers[j]);
    }
}

__kernel __attribute__((reqd_work_group_size(64, 1, 1)))
void radix8(__global float2 *data, __global const float2 *roots) {
    __local float2 rows[8 * FIRST_PITCH];
    int t = get_local_id(0), high = t >> 3, low = t & 7;
    float2 v[8];
    data += 512 * get_group_id(0) + t;

    EACH(j, 0) v[j] = data[64 * j];
    forward8(v);
    twiddle(v, roots[t]);
    EACH(j, 0) rows[t + FIRST_PITCH * j] = v[j];
    barrier(CLK_LOCAL_MEM_FENCE);

    EACH(j, 0) v[j] = rows[high * FIRST_PITCH + low + 8 * j];
    forward8(v);
    twiddle(v, roots[8 * low]);
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH(j, 0) rows[low * SECOND_PITCH + high + 8 * j] = v[j];
    barrier(CLK_LOCAL_MEM_FENCE);

    EACH(j, 0) v[j] = rows[t + SECOND_PITCH * j];
    forward8(v);
    EACH(j, 0) data[64 * j] = v[j];
}
