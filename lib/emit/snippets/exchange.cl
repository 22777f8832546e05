/* Gives the value of the thread whose number differs from this one's in the bit `distance`. */
INLINE number ot_exchange_number(number value, int distance, LOCAL long *scratch)
{
#ifdef SHUFFLE
    if (distance < 32)
        return SHUFFLE(value, distance);
#endif
    LOCAL number *slots = (LOCAL number *)scratch;
    slots[THREAD] = value;
    BARRIER;
    number other = slots[THREAD ^ distance];
    BARRIER;
    return other;
}
