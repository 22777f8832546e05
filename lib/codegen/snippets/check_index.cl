/* A bad index is noted for the host, and replaced by one that is safe to read. */
INLINE long ot_check_index(long index, long size, GLOBAL long *fault)
{
    if ((ulong)index < (ulong)size)
        return index;
    fault[0] = size;
    fault[1] = index;
    return 0;
}
