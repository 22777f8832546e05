/* Copies columns of b into panels of `width` columns, each of which has its rows one after another.
 * The last panel is filled up with zeros. */
INLINE void ot_pack_panelsROWSxVECTORS_numberN(number *panels, global const number *b, long b_step, long b_column,
                                               long columns, long depth)
{
    const long width = VECTORS * LANES;
    long whole = columns / LANES * LANES, padded = (columns + width - 1) / width * width;
    if (b_step == 1 && b_column) {
        ROLLED for (long column = 0; column < columns; column += width) {
            long lines = min(columns - column, width);
            ROLLED for (long at = 0; lines < width && at < width * depth; at += LANES)
                *(numberN *)(panels + column * depth + at) = 0;
            ot_transpose_into_number(panels + column * depth, width, b + column * b_column, b_column, lines, columns - column, depth);
        }
        return;
    }
    ROLLED for (long k = 0; k < depth; k++, b += b_step, panels += width) {
        ROLLED for (long column = 0; column < padded; column += LANES) {
            numberN *to = (numberN *)(panels + column / width * width * depth + column % width);
            global const number *from = b + min(column, columns - 1) * b_column;
            PREFETCH(from + 8 * b_step);
            if (b_column == 1 && column < whole)
                *to = LOAD(number, LANES, from);
            else
                *to = ot_load_lanes_numberN(from, b_column, clamp(columns - column, 0L, (long)LANES));
        }
    }
}
