/* Lanes from `count` on are 0. */
INLINE numberN ot_load_lanes_numberN(global const number *from, long stride, int count)
{
#ifdef CLANG_ON_CPU
    if (__builtin_constant_p(stride) && stride == 1)
        return ot_load_masked_numberN(from, ot_lane_indexN < count);
    if (__builtin_constant_p(stride) && stride == 2 && count == LANES) {
        numberN low = LOAD(number, LANES, from), high = LOAD(number, LANES, from + LANES - 1);
        return (numberN)(low.even, high.odd);
    }
    if (__builtin_constant_p(stride) && stride == 2 && sizeof(number) >= 4) {
        numberN low = ot_load_masked_numberN(from, ot_lane_indexN < 2 * count - 1);
        numberN high = ot_load_masked_numberN(from + LANES, ot_lane_indexN + LANES < 2 * count - 1);
        return (numberN)(low.even, high.even);
    }
#endif
    number lanes[LANES];
    EACH(l, LANES) lanes[l] = l < count ? from[l * stride] : 0;
    return LOAD(number, LANES, lanes);
}
