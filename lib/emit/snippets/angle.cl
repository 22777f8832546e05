/* sin, cos and tan of x = k pi/2 + r, from series for sin r and cos r. */
INLINE floatN ot_NAME_numberN(floatN x)
{
#pragma OPENCL FP_CONTRACT ON
    enum { is_sin, is_cos, is_tan };
    floatN a = as_floatN(as_uintN(x) & 0x7fffffffu);
#if defined CLANG_ON_CPU && (defined __FMA__ || defined __aarch64__)
    /* The sum rounds k into its low bits. pi/2 has three parts, whose products are not rounded. */
    const float shift = 0x1.8p23f, largest = 0x1p20f;
    floatN shifted = a * 0.636619772f + shift;
    floatN k = shifted - shift;
    floatN r = k * -0x1.921fb6p+0f + a;
    r = k * 0x1.777a5cp-25f + r;
    r = k * 0x1.ee59dap-50f + r;

    /* Minimax fits on [-0.83, 0.83]. */
    floatN square = r * r;
    floatN sine = square * -0.000194772545f + 0.00833186992f;
    sine = sine * square - 0.166666498f;
    sine = sine * square * r + r;
    floatN cosine = square * 2.43896532e-05f - 0.00138869208f;
    cosine = cosine * square + 0.0416666372f;
    cosine = cosine * square - 0.5f;
    cosine = cosine * square + 1.0f;

    uintN quadrant = as_uintN(shifted) + (is_NAME == is_cos);
    intN is_odd = as_intN(quadrant << 31);
    floatN y = is_odd ? cosine : sine;
    uintN sign = quadrant << 30;
    if (is_NAME == is_tan) {
        y /= is_odd ? sine : cosine;
        sign <<= 1;
    }
    sign ^= is_NAME == is_cos ? (uintN)0 : as_uintN(x);
    y = as_floatN(as_uintN(y) ^ (sign & 0x80000000u));
#else
    /* PoCL's vector functions spoil the small lanes beside a larger one. */
    const float largest = 0x1.fffffep22f;
    floatN y = NAME(a > largest ? (floatN)0 : x);
#endif
    if (LIKELY(ot_all_lanesN(~(a > largest))))
        return y;
    float angles[LANES], results[LANES];
    STORE(float, LANES, x, angles)
    STORE(float, LANES, y, results)
    ROLLED for (int i = 0; i < LANES; i++)
        if (fabs(angles[i]) > largest)
            results[i] = NAME(angles[i]);
    return LOAD(float, LANES, results);
}
