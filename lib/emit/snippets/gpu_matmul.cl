/* Adds the product of two slices, each 16 deep, to a tile of which each of 16 x 16 threads keeps
 * ROWS x VECTORS sums. */
INLINE void ot_gpu_matmulROWSxVECTORS_number(number *sums, LOCAL const number *a, LOCAL const number *b)
{
    int x = THREAD % 16, y = THREAD / 16;
    for (int k = 0; k < 16; k++)
        EACH(r, ROWS) EACH(v, VECTORS)
            sums[r * VECTORS + v] += a[k * (16 * ROWS + 1) + y + 16 * r] * b[k * (16 * VECTORS + 1) + x + 16 * v];
}
