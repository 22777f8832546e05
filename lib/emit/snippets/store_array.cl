INLINE void ot_store_array_numberN(const number *lanes, GLOBAL number *to, long stride, int count)
{
    if (stride == 1 && count == 4 && (size_t)to % (4 * sizeof(number)) == 0) {
        STORE_FOUR(number, lanes, to)
    } else {
        EACH(l, 4) if (l < count) to[l * stride] = lanes[l];
    }
}
