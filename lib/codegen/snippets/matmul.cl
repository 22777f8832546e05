/* One panel of c, at most VECTORS vectors wide. A stretch of b's panel is packed first, whatever its
 * strides; then ROWS rows at a time pass over it, with all their sums in registers. */
INLINE void ot_matmulROWSxVECTORS_numberN(global const number *a, long a_row, long a_step,
                                          global const number *b, long b_step, long b_column,
                                          global number *c, long c_row,
                                          long rows, long columns, long depth, bool packs_a)
{
    enum { STRETCH = 1024 / VECTORS, BAND = ROWS * LANES / 2 };
    numberN packed[STRETCH][VECTORS];
    number band[STRETCH][BAND];
    for (long start = 0; start < depth; start += STRETCH) {
        int length = (int)min(depth - start, (long)STRETCH);
        for (int v = 0; v < VECTORS; v++) {
            int count = (int)min(columns - v * LANES, (long)LANES);
            global const number *from = b + start * b_step + v * LANES * b_column;
            /* Lanes past the panel may hold anything from b, so a short row can run into the next. */
            int whole = b_column != 1 || count <= 0 ? 0
                        : count == LANES            ? length
                        : b_step == columns         ? length - LANES / count
                                                    : 0;
            int k = 0;
            for (; k < whole; k++)
                packed[k][v] = vloadN(0, from + k * b_step);
            for (; k < length; k++)
                packed[k][v] = count > 0 ? ot_load_lanes_numberN(from + k * b_step, b_column, count) : (numberN)0;
        }
        for (long row = 0; row < rows; row += ROWS) {
            /* A transposed a has a few rows in each cache line, so a band of them is copied at once. */
            int in_band = row % BAND;
            for (int k = 0; packs_a && in_band == 0 && k < length; k++) {
                global const number *line = a + row + (start + k) * a_step;
                if (row + BAND <= rows) {
                    EACH(v, BAND / LANES) vstoreN(vloadN(v, line), v, band[k]);
                } else {
                    for (int r = 0; r < BAND; r++)
                        band[k][r] = row + r < rows ? line[r] : 0;
                }
            }
            numberN sums[ROWS][VECTORS];
            global const number *from[ROWS];
            EACH(r, ROWS) {
                from[r] = a + min(row + r, rows - 1) * a_row + start * a_step;
                EACH(v, VECTORS) sums[r][v] = 0;
            }
            for (long k = 0; k < length; k++)
                EACH(r, ROWS) EACH(v, VECTORS)
                    sums[r][v] += (number)(packs_a ? band[k][in_band + r] : from[r][k * a_step]) * packed[k][v];

            /* A copy, so that the loop below does not pull the sums out of their registers. */
            numberN done[ROWS][VECTORS];
            EACH(r, ROWS) EACH(v, VECTORS) done[r][v] = sums[r][v];
            ROLLED
            for (int r = 0; r < ROWS && row + r < rows; r++) {
                global number *to = c + (row + r) * c_row;
                int v = 0;
                for (; (v + 1) * LANES <= columns; v++)
                    STORE(number, LANES, start ? done[r][v] + vloadN(v, to) : done[r][v], to + v * LANES)
                int count = (int)columns - v * LANES;
                if (count > 0) {
                    numberN tail = done[r][v];
                    if (start)
                        tail += ot_load_lanes_numberN(to + v * LANES, 1, count);
                    ot_store_lanes_numberN(tail, to + v * LANES, 1, count);
                }
            }
        }
    }
}
