/* Sorts items by their high words, and keeps the order of equal ones. Gives the array that they end
 * up in. Few are inserted; many take a pass for each byte in which they differ. */
OUTLINE ulong *ot_sort_items(ulong *items, ulong *spare, int count)
{
    if (count <= 32) {
        for (int i = 1; i < count; i++) {
            ulong item = items[i];
            int j = i;
            for (; j && items[j - 1] >> 32 > item >> 32; j--)
                items[j] = items[j - 1];
            items[j] = item;
        }
        return items;
    }
    uint starts[4][256];
    EACH(byte, 4) for (int digit = 0; digit < 256; digit++) starts[byte][digit] = 0;
    for (int i = 0; i < count; i++)
        EACH(byte, 4) starts[byte][items[i] >> (32 + 8 * byte) & 255]++;
    EACH(byte, 4) {
        int shift = 32 + 8 * byte;
        if (starts[byte][items[0] >> shift & 255] == count)
            continue;
        uint total = 0;
        for (int digit = 0; digit < 256; digit++) {
            uint many = starts[byte][digit];
            starts[byte][digit] = total;
            total += many;
        }
        for (int i = 0; i < count; i++) {
            ulong item = items[i];
            spare[starts[byte][item >> shift & 255]++] = item;
        }
        ulong *sorted = spare;
        spare = items;
        items = sorted;
    }
    return items;
}
