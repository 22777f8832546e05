/* log x = e ln 2 + log(1 + f), where x = 2^e (1 + f) and sqrt(1/2) <= 1 + f < sqrt(2). */
INLINE floatN ot_logN(floatN x)
{
    intN subnormal = x < 0x1p-126f;
    uintN bits = as_uintN(subnormal ? x * 0x1p23f : x);
    /* e stays in the exponent field's place, so it counts 2^23-fold. */
    uintN e = (bits - 0x3f3504f3u) & 0xff800000u;
    floatN f = as_floatN(bits - e) - 1.0f;
    e = subnormal ? e - (23u << 23) : e;

    /* f + f^2 p is a minimax fit of log(1 + f) on [-0.2929, 0.4143]. Its terms go in pairs to
       shorten the chain of dependent operations. */
    floatN square = f * f;
    floatN p = f * 0.0884464681f - 0.143212304f;
    p = p * square + (f * 0.148806676f - 0.16565454f);
    p = p * square + (f * 0.199654043f - 0.250021368f);
    p = p * square + (f * 0.333338737f - 0.499999851f);
    floatN y = p * square + f;
    y = convert_floatN(as_intN(e)) * (0.693147182f * 0x1p-23f) + y;

    y = x < INFINITY ? y : x;
    y = x < 0.0f ? (floatN)NAN : y;
    return x == 0.0f ? (floatN)(-INFINITY) : y;
}
