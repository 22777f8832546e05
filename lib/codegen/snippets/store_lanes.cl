INLINE void ot_store_lanes_numberN(numberN value, global number *to, long stride, int count)
{
    number lanes[LANES];
    vstoreN(value, 0, lanes);
    EACH(l, LANES) if (l < count) to[l * stride] = lanes[l];
}
