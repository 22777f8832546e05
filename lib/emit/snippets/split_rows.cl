/* Gives each lane one of `count` short rows that lie `stride` apart: vector k holds element k of each. */
INLINE void ot_split_rows_numberN(number *vectors, global const number *from, long stride, long length, int count)
{
    if (count < LANES || (length < 4 && stride != length)) {
        ROLLED for (long k = 0; k < length; k++)
            ROLLED for (int l = 0; l < LANES; l++)
                vectors[k * LANES + l] = l < count ? from[l * stride + k] : 0;
        return;
    }
    for (long k = 0; k < LANES * length; k += 64 / sizeof(number))
        PREFETCH_FAR(from + 2048 / sizeof(number) + k);
    EACH(part, LANES / 8) {
        global const number *rows = from + 8 * part * stride;
        number *to = vectors + 8 * part;
        number8 v[4];
        if (length == 2) {
            number16 both = LOAD(number, 16, rows);
            STORE(number, 8, both.even, to)
            STORE(number, 8, both.odd, to + LANES)
        } else if (length == 3) {
            EACH(i, 3) v[i] = LOAD(number, 8, rows + 8 * i);
            STORE(number, 8, ot_settled_number((number8)(v[0].s036, v[1].s147, v[2].s25)), to)
            STORE(number, 8, ot_settled_number((number8)(v[0].s147, v[1].s25, v[2].s036)), to + LANES)
            STORE(number, 8, ot_settled_number((number8)(v[0].s25, v[1].s036, v[2].s147)), to + 2 * LANES)
        } else {
            /* The last four columns may overlap those before them. */
            for (long next = 0; next < length; next += 4) {
                long k = min(next, length - 4);
                EACH(i, 4) v[i] = (number8)(LOAD(number, 4, rows + i * stride + k), LOAD(number, 4, rows + (i + 4) * stride + k));
                ot_transpose4_number(v);
                EACH(i, 4) STORE(number, 8, v[i], to + (k + i) * LANES)
            }
        }
    }
}
