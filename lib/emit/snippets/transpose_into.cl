/* Copies `lines` runs of `length` elements that lie `stride` apart, so that row k of the tile holds
 * element k of each. It writes rows in fours. `room` runs exist in all, and a load may pass the end
 * of one that is not among the last of those. */
INLINE void ot_transpose_into_number(number *tile, long pitch, global const number *from, long stride,
                              long lines, long room, long length)
{
    enum { LINE = 64 / sizeof(number) };
    long line = 0, whole = min(lines, length % 4 ? room - 3 : room);
    ROLLED for (; line + 8 <= whole; line += 8) {
        global const number *run = from + line * stride;
        if (stride <= 64) {
            ROLLED for (long k = 0; k < 8 * stride; k += LINE)
                PREFETCH_FAR(run + 32 * LINE + k);
        } else {
            ROLLED for (long i = 8; i < 16; i++)
                ROLLED for (long k = 0; k < length; k += LINE)
                    PREFETCH_FAR(run + i * stride + k);
        }
        for (long k = 0; k < length; k += 4) {
            number8 v[4];
            EACH(i, 4) v[i] = (number8)(LOAD(number, 4, run + i * stride + k), LOAD(number, 4, run + (i + 4) * stride + k));
            ot_transpose4_number(v);
            EACH(i, 4) STORE(number, 8, v[i], tile + (k + i) * pitch + line)
        }
    }
    ROLLED for (; line < lines; line++)
        ROLLED for (long k = 0; k < length; k++)
            tile[k * pitch + line] = from[line * stride + k];
}
