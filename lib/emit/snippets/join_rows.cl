INLINE void ot_put_numberN(number8 value, global number *to, bool past_cache)
{
    if (past_cache)
        ot_store_past_cache_number8(value, to);
    else
        STORE(number, 8, value, to)
}

INLINE number8 ot_by_turns_numberN(number8 a, number8 b, number8 c)
{
    number8 two = ot_settled_number((number8)(a.s0, b.s1, a.s2, a.s3, b.s4, a.s5, a.s6, b.s7));
    return (number8)(two.s0, two.s1, c.s2, two.s3, two.s4, c.s5, two.s6, two.s7);
}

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
        global number *run = to + 8 * part * length;
        if (length < 4) {
            number8 x = LOAD(number, 8, from), y = LOAD(number, 8, from + LANES), z = LOAD(number, 8, from + (length - 1) * LANES);
            v[0] = (number8)(x.s0, y.s0, x.s1, y.s1, x.s2, y.s2, x.s3, y.s3);
            v[1] = (number8)(x.s4, y.s4, x.s5, y.s5, x.s6, y.s6, x.s7, y.s7);
            if (length == 3) {
                /* One shuffle of each puts every element in the lane where it ends up. */
                x = ot_settled_number(x), y = ot_settled_number(y), z = ot_settled_number(z);
                x = x.s03614725, y = y.s50361472, z = z.s25036147;
                x = ot_settled_number(x), y = ot_settled_number(y), z = ot_settled_number(z);
                v[0] = ot_by_turns_numberN(x, y, z);
                v[1] = ot_by_turns_numberN(z, x, y);
                v[2] = ot_by_turns_numberN(y, z, x);
            }
            EACH(i, 3) if (i < length) ot_put_numberN(v[i], run + 8 * i, past_cache);
            continue;
        }
        for (long next = 0; next < length; next += 4) {
            long k = min(next, length - 4);
            EACH(i, 4) v[i] = LOAD(number, 8, from + (k + i) * LANES);
            ot_transpose4_number(v);
            EACH(i, 4) STORE(number, 4, v[i].lo, rows + i * length + k)
            EACH(i, 4) STORE(number, 4, v[i].hi, rows + (i + 4) * length + k)
        }
        for (long k = 0; k < 8 * length; k += 8)
            ot_put_numberN(LOAD(number, 8, rows + k), run + k, past_cache);
    }
}
