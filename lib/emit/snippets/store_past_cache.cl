INLINE void ot_store_past_cache_numberN(numberN value, global number *to)
{
#ifdef CLANG_ON_CPU
    if ((size_t)to % sizeof value == 0) {
        __builtin_nontemporal_store(value, (global numberN *)to);
        return;
    }
#endif
    STORE(number, LANES, value, to)
}
