INLINE void ot_store_lanes_numberN(numberN value, global number *to, long stride, int count)
{
    number lanes[LANES];
    STORE(number, LANES, value, lanes)
#ifdef CLANG_ON_CPU
    /* A piece for each bit of the count. */
    if (__builtin_constant_p(stride) && stride == 1) {
        _Pragma("unroll") for (int piece = LANES; piece; piece /= 2)
            if (count & piece)
                __builtin_memcpy(to + (count & -2 * piece), lanes + (count & -2 * piece), piece * sizeof(number));
        return;
    }
#endif
    EACH(l, LANES) if (l < count) to[l * stride] = lanes[l];
}
