/* Copies rows of a transposed a into tiles of ROWS rows, each of which has its columns one after
 * another. A store of eight that passes the end of a column is covered by the next one. */
INLINE void ot_pack_rowsROWSxVECTORS_number(number *band, global const number *a, long a_step, long rows, long depth)
{
    ROLLED for (long k = 0; k < depth; k++, a += a_step, band += ROWS) {
        long row = 0;
        ROLLED for (long ahead = 0; ahead < rows; ahead += 64 / sizeof(number))
            PREFETCH(a + 8 * a_step + ahead);
        ROLLED for (; row + 8 <= rows; row += ROWS)
            STORE(number, 8, LOAD(number, 8, a + row), band + row * (depth + 4))
        ROLLED for (; row < rows; row += ROWS)
            EACH(r, ROWS) band[row * (depth + 4) + r] = a[min(row + r, rows - 1)];
    }
}
