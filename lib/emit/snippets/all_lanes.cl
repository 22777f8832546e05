INLINE int ot_all_lanesN(intN holds)
{
#if defined CLANG_ON_CPU && __clang_major__ >= 14
    return __builtin_reduce_and(holds) < 0;
#else
    return all(holds);
#endif
}
