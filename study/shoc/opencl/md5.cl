// All 64 steps of MD5. A work-item takes the VALUES keys that differ only in their first byte.
__constant uint sines[64] = {SINES}, shifts[64] = {SHIFTS}, words[64] = {WORDS};

__kernel void md5(__global long *found, uint goal_a, uint goal_b, uint goal_c, uint goal_d,
                  uint start, uint stop) {
    uint item = start + get_global_id(0), rest = item, message[16] = {0};
    if (item >= stop) return;
    #pragma unroll
    for (int j = 1; j < KEY_BYTES; j++, rest /= VALUES) message[j / 4] |= rest % VALUES << j % 4 * 8;
    message[KEY_BYTES / 4] |= 0x80u << KEY_BYTES % 4 * 8;
    message[14] = 8 * KEY_BYTES;

    #pragma unroll 1
    for (uint first = 0; first < VALUES; first++, message[0]++) {
        uint a = 0x67452301, b = 0xefcdab89, c = 0x98badcfe, d = 0x10325476;
        #pragma unroll
        for (int i = 0; i < 64; i++) {
            uint mixed = i < 16 ? d ^ (b & (c ^ d)) : i < 32 ? c ^ (d & (b ^ c))
                       : i < 48 ? b ^ c ^ d : c ^ (b | ~d);
            uint newest = b + rotate(a + sines[i] + message[words[i]] + mixed, shifts[i]);
            a = d, d = c, c = b, b = newest;
        }
        if (((a ^ goal_a) | (b ^ goal_b) | (c ^ goal_c) | (d ^ goal_d)) == 0)
            *found = (long)item * VALUES + first;
    }
}
