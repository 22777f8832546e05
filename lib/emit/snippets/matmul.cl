/* Adds to a block of c, whose rows lie `pitch` apart, the product of some rows of a and the packed
 * panels of b. ROWS rows at a time pass over each panel, with all their sums in registers. If `band`
 * is not null, it holds those rows of a as pack_rows leaves them. */
INLINE void ot_matmulROWSxVECTORS_numberN(number *block, long pitch, bool is_empty,
                                          global const number *a, long a_row, long a_step, const number *band,
                                          const number *panels, long rows, long columns, long depth)
{
    enum { WIDTH = VECTORS * LANES };
    ROLLED for (long row = 0; row < rows; row += ROWS) {
        global const number *from[ROWS];
        EACH(r, ROWS) from[r] = a + min(row + r, rows - 1) * a_row;
        ROLLED for (long column = 0; column < columns; column += WIDTH) {
            const numberN *panel = (const numberN *)(panels + column * depth);
            number *to = block + row * pitch + column;
            numberN sums[ROWS][VECTORS];
            EACH(r, ROWS) EACH(v, VECTORS) sums[r][v] = is_empty ? (numberN)0 : ((numberN *)(to + r * pitch))[v];
            _Pragma("unroll 2") for (long k = 0; k < depth; k++) {
                EACH(r, ROWS) {
                    number factor = band ? band[row * (depth + 4) + k * ROWS + r] : from[r][k * a_step];
                    EACH(v, VECTORS) sums[r][v] += factor * panel[k * VECTORS + v];
                }
            }
            EACH(r, ROWS) EACH(v, VECTORS) ((numberN *)(to + r * pitch))[v] = sums[r][v];
        }
    }
}
