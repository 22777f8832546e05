/* Threefry-2x32 with 20 rounds (Salmon, Moraes, Dror and Shaw, 2011). */
INLINE longN ot_threefryN(longN key, longN counter)
{
    const int rotations[8] = {13, 15, 26, 6, 17, 29, 16, 24};
    uintN keys[3] = {convert_uintN(key), convert_uintN(key >> 32)};
    keys[2] = keys[0] ^ keys[1] ^ 0x1bd11bdau;
    uintN low = convert_uintN(counter) + keys[0], high = convert_uintN(counter >> 32) + keys[1];
    EACH(step, 20) {
        low += high;
        high = (high << rotations[step % 8] | high >> (32 - rotations[step % 8])) ^ low;
        if (step % 4 == 3) {
            low += keys[(step / 4 + 1) % 3];
            high += keys[(step / 4 + 2) % 3] + (uint)(step / 4 + 1);
        }
    }
    return convert_longN(convert_ulongN(high) << 32 | convert_ulongN(low));
}
