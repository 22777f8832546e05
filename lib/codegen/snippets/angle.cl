/* PoCL's vector sin, cos and tan spoil the small lanes beside one of 2^23 or more. */
INLINE floatN ot_NAME_numberN(floatN angle)
{
    if (all(fabs(angle) < 0x1p23f))
        return NAME(angle);
    float lanes[LANES];
    vstoreN(angle, 0, lanes);
    ROLLED for (int i = 0; i < LANES; i++)
        lanes[i] = NAME(lanes[i]);
    return vloadN(0, lanes);
}
