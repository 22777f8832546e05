/* PoCL's fmod of double vectors is wrong for large quotients; its scalar one is right. */
INLINE doubleN ot_fmodN(doubleN a, doubleN b)
{
    double dividends[LANES], divisors[LANES];
    vstoreN(a, 0, dividends);
    vstoreN(b, 0, divisors);
    ROLLED for (int i = 0; i < LANES; i++)
        dividends[i] = fmod(dividends[i], divisors[i]);
    return vloadN(0, dividends);
}
