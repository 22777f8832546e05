/* A value's key is an unsigned integer that has its place in the order. This gives the high word of
 * it or, for a value of 8 bytes, either word. */
INLINE uintN ot_key_numberN(const number *from, int is_low, int is_descending)
{
    int is_float = (number)1 / 2 != 0;
    /* Adding 0 turns -0.0 into 0.0. */
    numberN value = LOAD(number, LANES, from) + (number)0;
    union { numberN lanes; intN narrow; longN wide; } bits = {value};
    intN key = CONVERT(value, intN);
    if (sizeof(number) == 8) {
        longN wide = is_float ? bits.wide ^ (bits.wide >> 63 & LONG_MAX) : bits.wide;
        key = CONVERT(is_low ? wide : (wide ^ LONG_MIN) >> 32, intN);
    } else if (is_float) {
        key = bits.narrow ^ (bits.narrow >> 31 | INT_MIN);
    } else {
        key = sizeof(number) == 4 ? key ^ INT_MIN : key + 128;
    }
    return as_uintN((key | CONVERT(value != value, intN)) ^ -is_descending);
}

/* A bound on the high words of the `kept` first keys. So many groups of values each have a key that
 * is no greater. */
INLINE uint ot_key_bound_numberN(const number *values, int count, int kept, int is_descending, ulong *items)
{
    int groups = (2 * kept + LANES - 1) / LANES * LANES;
    if (groups > count / 4)
        return UINT_MAX;
    for (int group = 0; group < groups; group += LANES) {
        uintN least = UINT_MAX;
        for (int i = group; i + LANES <= count; i += groups) {
            uintN key = ot_key_numberN(values + i, 0, is_descending);
            least = key < least ? key : least;
        }
        STORE(ulong, LANES, CONVERT(least, ulongN) << 32, items + group)
    }
    return ot_sort_items(items, items + groups, groups)[kept - 1] >> 32;
}

/* Puts in `order` the places of the `kept` values that come first. It has room for twice the values,
 * and they fill whole vectors. An item is a word of a key above a place. */
INLINE void ot_radix_sort_numberN(const number *values, int count, int kept, int is_descending, long *order)
{
    enum { IS_WIDE = sizeof(number) == 8 };
    ulong *items = (ulong *)order, *spare = items + (count + LANES - 1) / LANES * LANES;
    uint bound = ot_key_bound_numberN(values, count, kept, is_descending, items);
    int listed = 0;
    for (int i = 0; i < count; i += LANES) {
        intN may_be_kept = ot_key_numberN(values + i, 0, is_descending) <= bound;
        if (ot_all_lanesN(~may_be_kept))
            continue;
        ulongN keys = CONVERT(ot_key_numberN(values + i, IS_WIDE, is_descending), ulongN);
        STORE(ulong, LANES, keys << 32 | CONVERT(ot_lane_indexN + i, ulongN), items + listed)
        int length = min(count - i, LANES), first = listed, masks[LANES];
        STORE(int, LANES, may_be_kept, masks)
        if (ot_all_lanesN(may_be_kept)) {
            listed += length;
        } else {
            for (int l = 0; l < length; l++) {
                items[listed] = items[first + l];
                listed -= masks[l];
            }
        }
    }
    ulong *sorted = ot_sort_items(items, spare, listed);
    if (IS_WIDE) {
        for (int i = 0; i < listed; i += LANES) {
            number lanes[LANES];
            ulong places[LANES];
            EACH(l, LANES) lanes[l] = values[places[l] = i + l < listed ? (uint)sorted[i + l] : 0];
            ulongN keys = CONVERT(ot_key_numberN(lanes, 0, is_descending), ulongN);
            STORE(ulong, LANES, keys << 32 | LOAD(ulong, LANES, places), items + i)
        }
        sorted = ot_sort_items(items, spare, listed);
    }
    for (int i = 0; i < kept; i++)
        items[i] = (uint)sorted[i];
}
