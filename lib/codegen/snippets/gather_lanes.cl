INLINE numberN ot_gather_lanes_numberN(global const number *from, long stride, int count,
                                       longN index, long size, long indexed_stride, global long *fault)
{
    long indices[LANES];
    number lanes[LANES];
    vstoreN(index, 0, indices);
    for (int l = 0; l < LANES; l++) {
        int at = l < count ? l : count - 1;
        lanes[l] = from[at * stride + ot_check_index(indices[at], size, fault) * indexed_stride];
    }
    return vloadN(0, lanes);
}
