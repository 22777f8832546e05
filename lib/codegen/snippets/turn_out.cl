/* Undoes turn_in, for runs with no gap between them. A store that passes the end of its run is
 * covered by a later one, so `to` needs room for eight more runs. */
INLINE void ot_turn_out_number(number *to, const number *tile, long pitch, long lines, long length)
{
    ROLLED for (long line = 0; line < lines; line += 8) {
        for (long k = (length - 1) / 4 * 4; k >= 0; k -= 4) {
            number8 v[4];
            EACH(i, 4) v[i] = LOAD(number, 8, tile + (k + i) * pitch + line);
            ot_turn_number(v);
            EACH(i, 4) STORE(number, 4, v[i].lo, to + (line + i) * length + k)
            EACH(i, 4) STORE(number, 4, v[i].hi, to + (line + i + 4) * length + k)
        }
    }
}
