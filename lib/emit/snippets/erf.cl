/* erf a = w / (1 + w), where w = erf a / erfc a. This form cannot pass 1, and damps the errors
   of w as it nears 1. w grows too fast for one short polynomial, so it is one of another, u. The
   two are fitted together to minimise the result's largest error in ulps on [0, 3.95]. */
INLINE floatN ot_erfN(floatN x)
{
    floatN a = as_floatN(as_uintN(x) & 0x7fffffffu);
    /* Here w is above 2^25, so the quotient is exactly 1. A NaN passes through. */
    a = a > 4.0f ? (floatN)4.0f : a;

    floatN u = a * 0.00432786765f - 0.0116772931f;
    u = u * a + 0.0116858166f;
    u = u * a + 0.0536899008f;
    u = u * a + 0.173681676f;
    u = u * a + 0.623293161f;
    u = u * a + 0.128379166f;
    u = u * a + a;

    floatN w = u * 0.000272322795f + 0.00176789111f;
    w = w * u + 0.0243919007f;
    w = w * u + 0.11760433f;
    w = w * u + 0.510463297f;
    w = w * u * u + u;

    return as_floatN(as_uintN(w / (1.0f + w)) | (as_uintN(x) & 0x80000000u));
}
