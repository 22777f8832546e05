/* A masked lane reads the first element. */
INLINE numberN ot_gather_numberN(global const number *from, longN offset, intN mask)
{
    long offsets[LANES];
    int masks[LANES];
    number lanes[LANES];
    STORE(long, LANES, offset, offsets)
    STORE(int, LANES, mask, masks)
    EACH(l, LANES) lanes[l] = from[masks[l] ? offsets[l] : 0];
    return LOAD(number, LANES, lanes);
}
