/* exp x = 2^n exp r, where x = n ln 2 + r and |r| <= ln 2 / 2. */
INLINE floatN ot_expN(floatN x)
{
    /* Beyond these ends the result is 0 or infinity. A NaN passes through. */
    x = x < -104.5f ? (floatN)(-104.5f) : x;
    x = x > 89.0f ? (floatN)89.0f : x;

    /* The sum rounds k = n + 152, from 1 to 280, into its low bits. */
    const float shift = 0x1.8p23f + 152.0f;
    floatN shifted = x * 1.44269502f + shift;
    floatN n = shifted - shift;
    /* ln 2 in two parts. The first is short, so its product with n is exact. */
    floatN r = x - n * 0x1.62e4p-1f;
    r = r - n * 0x1.7f7d1cp-20f;

    /* Minimax fit of exp r on [-0.3467, 0.3467], times 2^102 to cancel the factors' bias. */
    const float scale = 0x1p102f;
    floatN p = r * (0.00137887057f * scale) + 0.00836868305f * scale;
    p = p * r + 0.0416688994f * scale;
    p = p * r + 0.166665211f * scale;
    p = p * r + 0.499999911f * scale;
    p = p * r + scale;
    p = p * r + scale;

    /* 2^n may not fit a float, so two factors share k between their exponent fields. At the low
       end the last factor is exactly 0: exp(-inf) does not underflow, which is slow on Intel. */
    uintN last = (as_uintN(shifted) << 22) & 0x7f800000u;
    uintN first = (as_uintN(shifted) << 23) - last;
    return p * as_floatN(first) * as_floatN(last);
}
