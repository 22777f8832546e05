INLINE numberN ot_scattered_lanes_numberN(global const number *from, longN offset)
{
    long offsets[LANES];
    number lanes[LANES];
    vstoreN(offset, 0, offsets);
    EACH(l, LANES) lanes[l] = from[offsets[l]];
    return vloadN(0, lanes);
}
