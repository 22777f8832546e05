INLINE ushortN ot_to_halfN(floatN value)
{
    ushortN bits;
    vstore_halfN_rte(value, 0, (half *)&bits);
    return bits;
}
