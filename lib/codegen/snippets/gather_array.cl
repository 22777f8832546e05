INLINE void ot_gather_array_numberN(number *lanes, GLOBAL const number *from, long stride, int count,
                                    const long *indices, long size, long indexed_stride, GLOBAL long *fault)
{
    EACH(l, LANES)
        lanes[l] = l == 0 || l < count ? from[l * stride + ot_check_index(indices[l], size, fault) * indexed_stride] : lanes[0];
}
