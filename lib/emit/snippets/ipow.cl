/* By repeated squaring. Only 1 and -1 have a whole negative power. */
INLINE numberN ot_ipow_numberN(numberN base, numberN exponent)
{
    const numberN zero = 0, one = 1;
    numberN power = exponent < zero && base != one && base + one != zero ? zero : one;
    for (int bit = 0; bit < 8 * (int)sizeof(number); bit++) {
#if LANES > 1
        power = (exponent & one) != zero ? power * base : power;
        base *= base;
#else
        power = exponent & one ? (ulong)power * base : power;
        base = (ulong)base * base;
#endif
        exponent >>= one;
    }
    return power;
}
