/* Loads LANES runs that lie `stride` apart, and gives them turned: tile[k] holds element k of each.
 * Every round of interleaving moves one bit of the lane's number into the vector's. */
INLINE void ot_transpose_numberN(numberN *tile, global const number *from, long stride, int count)
{
    if (count < LANES) {
        ROLLED
        for (int k = 0; k < count; k++)
            tile[k] = ot_load_lanes_numberN(from + k, stride, LANES);
        return;
    }
    EACH(k, LANES) tile[k] = vloadN(0, from + k * stride);
    _Pragma("unroll") for (int width = 1; width < LANES; width *= 2) {
        numberN next[LANES];
        EACH(k, LANES / 2) {
            next[k] = (numberN)(tile[2 * k].even, tile[2 * k + 1].even);
            next[k + LANES / 2] = (numberN)(tile[2 * k].odd, tile[2 * k + 1].odd);
        }
        EACH(k, LANES) tile[k] = next[k];
    }
}
