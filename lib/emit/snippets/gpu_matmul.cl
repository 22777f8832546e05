/* One tile of c, by a group of 16 x 16 threads that each keep ROWS x VECTORS sums. Slices of a and b,
 * 16 deep, pass through local memory; threads read them along whichever axis is contiguous. */
INLINE void ot_gpu_matmulROWSxVECTORS_number(number *done, GLOBAL const number *a, long a_row, long a_step,
                                             GLOBAL const number *b, long b_step, long b_column,
                                             long rows, long columns, long depth, LOCAL number *a_slice)
{
    enum { HIGH = 16 * ROWS, WIDE = 16 * VECTORS };
    LOCAL number *b_slice = a_slice + 16 * (HIGH + 1);
    int x = THREAD % 16, y = THREAD / 16;
    number sums[ROWS][VECTORS];
    EACH(r, ROWS) EACH(v, VECTORS) sums[r][v] = 0;
    for (long start = 0; start < depth; start += 16) {
        EACH(r, ROWS) {
            int k = a_step == 1 ? x : y, row = (a_step == 1 ? y : x) + 16 * r;
            a_slice[k * (HIGH + 1) + row] = row < rows && start + k < depth ? a[row * a_row + (start + k) * a_step] : 0;
        }
        EACH(v, VECTORS) {
            int k = b_column == 1 ? y : x, column = (b_column == 1 ? x : y) + 16 * v;
            b_slice[k * (WIDE + 1) + column] = column < columns && start + k < depth ? b[(start + k) * b_step + column * b_column] : 0;
        }
        BARRIER;
        for (int k = 0; k < 16; k++)
            EACH(r, ROWS) EACH(v, VECTORS)
                sums[r][v] += a_slice[k * (HIGH + 1) + y + 16 * r] * b_slice[k * (WIDE + 1) + x + 16 * v];
        BARRIER;
    }
    /* A copy, so that the caller's loop does not pull the sums out of their registers. */
    EACH(r, ROWS) EACH(v, VECTORS) done[r * VECTORS + v] = sums[r][v];
}
