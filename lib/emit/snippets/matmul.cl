/* Adds to a block of c, whose rows lie `pitch` apart, the product of some rows of a and a tile of b.
 * ROWS rows at a time pass over each panel of b, with all their sums in registers.
 *
 * If `strip` is not null, it holds those rows in place of a: as pack_rows leaves them if a_row is 0.
 * If b_pitch is 0, b is as pack_panels leaves it. */
INLINE void ot_matmulROWSxVECTORS_numberN(number *block, long pitch, bool is_empty, global const number *a,
                                          const number *strip, long a_row, long a_step,
                                          const number *b, long b_pitch, long rows, long columns, long depth)
{
    enum { WIDTH = VECTORS * LANES };
    ROLLED for (long row = 0; row < rows; row += ROWS) {
        global const number *from[ROWS];
        const number *staged[ROWS];
        EACH(r, ROWS) {
            if (!strip)
                from[r] = a + min(row + r, rows - 1) * a_row;
            else
                staged[r] = strip + (a_row ? min(row + r, rows - 1) * a_row : row * (depth + 4) + r);
        }
        ROLLED for (long column = 0; column < columns; column += WIDTH) {
            const number *panel = b + (b_pitch ? column : column * depth);
            number *to = block + row * pitch + column;
            numberN sums[ROWS][VECTORS];
            EACH(r, ROWS) EACH(v, VECTORS) sums[r][v] = (numberN)0;
            /* Beside a computed b, a is a layer's filters, which come from far away. Each panel
             * fetches two of the next rows. */
            long next = row + ROWS + column / WIDTH * 2 % ROWS;
            _Pragma("unroll 2") for (long k = 0; k < depth; k++) {
                if (!strip && b_pitch)
                    PREFETCH_FAR(a + (next + k % 2) * a_row + k * a_step);
                EACH(r, ROWS) {
                    number factor = strip ? staged[r][k * (a_row ? a_step : ROWS)] : from[r][k * a_step];
                    EACH(v, VECTORS) sums[r][v] += factor * ((const numberN *)(panel + k * (b_pitch ? b_pitch : WIDTH)))[v];
                }
            }
            /* As a subtotal, so that the terms of a long depth are not lost beside their total. */
            if (!is_empty)
                EACH(r, ROWS) EACH(v, VECTORS) sums[r][v] += ((numberN *)(to + r * pitch))[v];
            EACH(r, ROWS) EACH(v, VECTORS) ((numberN *)(to + r * pitch))[v] = sums[r][v];
        }
    }
}
