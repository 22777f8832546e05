/* Lanes from `count` on repeat the last one that exists. */
INLINE void ot_load_array_numberN(number *lanes, GLOBAL const number *from, long stride, int count)
{
    if (stride == 1 && count == 4 && (size_t)from % (4 * sizeof(number)) == 0) {
        LOAD_FOUR(number, lanes, from)
    } else {
        EACH(l, 4) lanes[l] = from[(l < count ? l : count - 1) * stride];
    }
}
