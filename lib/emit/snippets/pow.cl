/* Exponents are arguments, so the commonest are told apart as the kernel runs. */
INLINE numberN ot_pow_numberN(numberN base, numberN exponent)
{
#if LANES > 1
    number common = ot_all_lanesN(CONVERT(exponent == exponent.s0, intN)) ? exponent.s0 : 0;
#else
    number common = exponent;
#endif
    if (common == 2)
        return base * base;
    if (common == 3)
        return base * base * base;
    if (common == -1)
        return 1 / base;
    /* Adding 0 would not clear the sign of -0 on Mesa, which drops the addition. */
    if (common + common == 1)
        return base == -INFINITY ? -base : base == 0 ? (numberN)0 : sqrt(base);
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
#if LANES > 1 && defined CLANG_ON_CPU && defined cl_khr_fp64
    /* In doubles, which have room for the whole part of the logarithm, and hold any subnormal float.
     * a = 2^e m, where sqrt(1/2) <= m < sqrt(2), and log2 m is a minimax series in s. */
    numberN a = fabs(base);
    ulongN bits = as_ulongN(CONVERT(a, doubleN));
    ulongN biased = (bits + (0x3ff0000000000000ul - 0x3fe6a09e667f3bcdul)) >> 52;
    doubleN e = as_doubleN(biased | 0x4330000000000000ul) - (0x1p52 + 1023);
    doubleN m = as_doubleN(bits - (biased << 52) + 0x3ff0000000000000ul);
    doubleN s = (m - 1) / (m + 1), square = s * s;
    doubleN p = square * 0.340730470182002 + 0.4116726992220475;
    p = p * square + 0.5770835853083228;
    p = p * square + 0.9617966733397466;
    p = p * square + 2.8853900817900913;
    doubleN t = (p * s + e) * CONVERT(exponent, doubleN);
    t = t < -200 ? (doubleN)-200 : t;
    t = t > 200 ? (doubleN)200 : t;

    /* 2^t = 2^k 2^r. The sum rounds k, with the exponent's bias, into its low bits. */
    const double shift = 0x1.8p52 + 1023;
    doubleN shifted = t + shift, r = t - (shifted - shift);
    square = r * r;
    p = r * 1.5196163646619132e-05 + 0.00015466759732646936;
    p = p * square + (r * 0.0013333935059495067 + 0.009618038122296425);
    p = p * square + (r * 0.05550410365946676 + 0.24022651066620251);
    p = p * square + (r * 0.6931471807045544 + 1);
    numberN power = CONVERT(p * as_doubleN(as_ulongN(shifted) << 52), numberN);
    if (LIKELY(ot_all_lanesN(CONVERT(base > 0 & base < INFINITY & fabs(exponent) < INFINITY, intN))))
        return power;

    power = a == 0 | a == INFINITY ? (a == 0 ^ exponent < 0 ? (numberN)0 : (numberN)INFINITY) : power;
    power = a != a | exponent != exponent ? (numberN)NAN : power;
    numberN whole = rint(exponent), half_way = whole / 2;
    power = whole == exponent & rint(half_way) != half_way ? copysign(power, base) : power;
    power = whole != exponent & base < 0 & a < INFINITY ? (numberN)NAN : power;
    return base == 1 | exponent == 0 | (a == 1 & fabs(exponent) == INFINITY) ? (numberN)1 : power;
#else
    return pow(base, exponent);
#endif
}
