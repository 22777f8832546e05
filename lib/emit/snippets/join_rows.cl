/* Undoes split_rows, for rows with no gap between them. */
INLINE void ot_join_rows_numberN(global number *to, const number *vectors, long length, int count, bool past_cache)
{
    if (count < LANES) {
        ROLLED for (int l = 0; l < count; l++)
            ROLLED for (long k = 0; k < length; k++)
                to[l * length + k] = vectors[k * LANES + l];
        return;
    }
    number rows[32 * 8] ALIGNED;
    EACH(part, LANES / 8) {
        const number *from = vectors + 8 * part;
        number8 v[4];
        if (length < 4) {
            number8 x = LOAD(number, 8, from), y = LOAD(number, 8, from + LANES), z = LOAD(number, 8, from + (length - 1) * LANES);
            if (length == 2) {
                STORE(number, 8, (number8)(x.s0, y.s0, x.s1, y.s1, x.s2, y.s2, x.s3, y.s3), rows)
                STORE(number, 8, (number8)(x.s4, y.s4, x.s5, y.s5, x.s6, y.s6, x.s7, y.s7), rows + 8)
            } else {
                STORE(number, 8, (number8)(x.s0, y.s0, z.s0, x.s1, y.s1, z.s1, x.s2, y.s2), rows)
                STORE(number, 8, (number8)(z.s2, x.s3, y.s3, z.s3, x.s4, y.s4, z.s4, x.s5), rows + 8)
                STORE(number, 8, (number8)(y.s5, z.s5, x.s6, y.s6, z.s6, x.s7, y.s7, z.s7), rows + 16)
            }
        }
        for (long next = 0; length >= 4 && next < length; next += 4) {
            long k = min(next, length - 4);
            EACH(i, 4) v[i] = LOAD(number, 8, from + (k + i) * LANES);
            ot_transpose4_number(v);
            EACH(i, 4) STORE(number, 4, v[i].lo, rows + i * length + k)
            EACH(i, 4) STORE(number, 4, v[i].hi, rows + (i + 4) * length + k)
        }
        for (long k = 0; k < 8 * length; k += 8) {
            if (past_cache)
                ot_store_past_cache_number8(LOAD(number, 8, rows + k), to + 8 * part * length + k);
            else
                STORE(number, 8, LOAD(number, 8, rows + k), to + 8 * part * length + k)
        }
    }
}
