/* Exponents are arguments, so the commonest one is told apart as the kernel runs. */
INLINE numberN ot_pow_numberN(numberN base, numberN exponent)
{
#if LANES > 1
    if (all(exponent == 2))
#else
    if (exponent == 2)
#endif
        return base * base;
    return pow(base, exponent);
}
