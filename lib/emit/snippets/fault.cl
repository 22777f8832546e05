/* Notes a bad index for the host. */
INLINE void ot_fault(int is_bad, long index, long size, GLOBAL long *fault)
{
    if (!LIKELY(!is_bad)) {
        fault[0] = size;
        fault[1] = index;
    }
}
