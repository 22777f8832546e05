/* Exponents are arguments, so the commonest are told apart as the kernel runs. */
INLINE numberN ot_pow_numberN(numberN base, numberN exponent)
{
#if LANES > 1
    number common = all(exponent == exponent.s0) ? exponent.s0 : 0;
#else
    number common = exponent;
#endif
    if (common == 2)
        return base * base;
    if (common == 3)
        return base * base * base;
    if (common == -1)
        return 1 / base;
    if (common + common == 1)
        return base == -INFINITY ? -base : sqrt(base + 0);
#if LANES > 1
    /* PoCL's pow of double vectors is wrong for very large and very small bases. */
    if (sizeof(number) == 8) {
        number bases[LANES], exponents[LANES];
        vstoreN(base, 0, bases);
        vstoreN(exponent, 0, exponents);
        ROLLED for (int i = 0; i < LANES; i++)
            bases[i] = pow(bases[i], exponents[i]);
        return vloadN(0, bases);
    }
#endif
    return pow(base, exponent);
}
