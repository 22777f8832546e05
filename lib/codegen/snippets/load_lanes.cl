/* Lanes from `count` on repeat the last one that exists. */
INLINE numberN ot_load_lanes_numberN(global const number *from, long stride, int count)
{
#if defined CLANG_ON_CPU && defined __AVX2__ && LANES >= 8
    if (__builtin_constant_p(stride) && stride == 1 && sizeof(number) >= 4) {
        enum { WORDS = (sizeof(number) + 3) / 4 };
        union { numberN lanes; int8 parts[WORDS * LANES / 8]; } value = {(numberN)from[count - 1]};
        EACH(part, WORDS * LANES / 8) {
            int8 exists = (int8)(0, 1, 2, 3, 4, 5, 6, 7) < count * WORDS - 8 * part;
            int8 loaded = __builtin_ia32_maskloadd256((const void *)((size_t)from + 32 * part), exists);
            value.parts[part] = exists ? loaded : value.parts[part];
        }
        return value.lanes;
    }
#endif
    number lanes[LANES];
    EACH(l, LANES) lanes[l] = from[(l < count ? l : count - 1) * stride];
    return vloadN(0, lanes);
}
