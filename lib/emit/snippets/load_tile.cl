/* As transpose_into, and the lanes after each row's last element are 0. */
INLINE void ot_load_tile_number(number *tile, global const number *from, long pitch, long stride, long lines,
                                long room, long length)
{
    ot_transpose_into_number(tile, pitch, from, stride, lines, room, length);
    ROLLED for (long k = 0; lines % 16 && k < length; k++)
        STORE(number, 16, (number16)0, tile + k * pitch + lines)
}
