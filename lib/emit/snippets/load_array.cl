/* Lanes from `count` on are 0. */
INLINE void ot_load_array_numberN(number *lanes, GLOBAL const number *from, long stride, int count)
{
    if (stride == 1 && count == 4 && (size_t)from % (4 * sizeof(number)) == 0) {
        LOAD_FOUR(number, lanes, from)
    } else {
        EACH(l, 4) lanes[l] = l < count ? from[l * stride] : 0;
    }
}
