/* Makes one panel, as pack_panels does, from a line for each of its columns. It writes rows in fours. */
INLINE void ot_transpose_panelROWSxVECTORS_numberN(number *panel, const number *lines, long pitch, long depth)
{
    enum { WIDTH = VECTORS * LANES };
    ROLLED for (long k = 0; k < depth; k += 4, lines += 4, panel += 4 * WIDTH) {
        EACH(eight, WIDTH / 8) {
            const number *run = lines + 8 * eight * pitch;
            number8 v[4];
            EACH(i, 4) v[i] = (number8)(LOAD(number, 4, run + i * pitch), LOAD(number, 4, run + (i + 4) * pitch));
            ot_transpose4_number(v);
            EACH(i, 4) STORE(number, 8, v[i], panel + i * WIDTH + 8 * eight)
        }
        EACH(line, WIDTH % 8) EACH(i, 4) panel[i * WIDTH + line] = lines[line * pitch + i];
    }
}
