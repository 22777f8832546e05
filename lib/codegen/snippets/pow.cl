/* Exponents are arguments, so the commonest one is told apart as the kernel runs. */
INLINE numberN ot_pow_numberN(numberN base, numberN exponent)
{
#if LANES > 1
    if (all(exponent == 2))
#else
    if (exponent == 2)
#endif
        return base * base;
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
