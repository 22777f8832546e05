/* A masked lane is 0, and its address is not touched. */
INLINE numberN ot_load_masked_numberN(global const number *from, intN mask)
{
#if defined CLANG_ON_CPU && defined __AVX2__ && LANES >= 8
    if (sizeof(number) >= 4) {
        enum { PARTS = (sizeof(number) + 3) / 4 * LANES / 8 };
        union { intN words; longN pairs; int8 parts[LANES / 4]; } masks = {mask};
        union { numberN lanes; int8 parts[PARTS]; } value;
        if (sizeof(number) == 8)
            masks.pairs = CONVERT(mask, longN);
        EACH(part, PARTS)
            value.parts[part] = __builtin_ia32_maskloadd256((const void *)((size_t)from + 32 * part), masks.parts[part]);
        return value.lanes;
    }
#endif
    int masks[LANES];
    number lanes[LANES];
    STORE(int, LANES, mask, masks)
    EACH(l, LANES) lanes[l] = masks[l] ? from[l] : 0;
    return LOAD(number, LANES, lanes);
}
