/* Lanes from `count` on repeat the last one that exists. */
INLINE numberN ot_load_lanes_numberN(global const number *from, long stride, int count)
{
    number lanes[LANES];
    EACH(l, LANES) lanes[l] = from[(l < count ? l : count - 1) * stride];
    return vloadN(0, lanes);
}
