/* tanh a = w / (1 + w), where w = (exp 2a - 1) / 2. This form cannot pass 1, and damps the errors
   of w as it nears 1. w grows too fast for one short polynomial, so it is one of another, u. The
   two are fitted together to minimise the result's largest error in ulps on [0, 9.1]. */
INLINE floatN ot_tanhN(floatN x)
{
    floatN a = as_floatN(as_uintN(x) & 0x7fffffffu);
    /* Here w is above 2^25, so the quotient is exactly 1. A NaN passes through. */
    a = a > 9.25f ? (floatN)9.25f : a;

    floatN u = a * 3.0820549e-05f - 0.000366322318f;
    u = u * a + 0.0037595625f;
    u = u * a - 0.00321343355f;
    u = u * a + 0.0596725121f;
    u = u * a + 0.446194619f;
    u = u * a * a + a;

    floatN w = u * 0.00912044104f + 0.112800144f;
    w = w * u + 0.553804517f;
    w = w * u * u + u;

    return as_floatN(as_uintN(w / (1.0f + w)) | (as_uintN(x) & 0x80000000u));
}
