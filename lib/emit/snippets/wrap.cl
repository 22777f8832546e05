/* The remainder by one number. An index that wraps around is seldom far out, and needs no division. */
INLINE longN ot_wrapN(longN a, long b)
{
#ifdef CLANG_ON_CPU
    if (b > 0 && b < 1L << 62 && LIKELY(ot_all_lanesN(CONVERT(as_ulongN(a + (b - 1)) < (ulong)b * 3 - 1, intN))))
        return a < b ? a : a - b;
#endif
    return a % b;
}
