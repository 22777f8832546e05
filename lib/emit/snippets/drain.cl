/* Stores a buffer's elements past the cache, in aligned vectors. Unless these are the last, what does not
 * fill a vector moves to the buffer's front, and the result counts it. */
INLINE long ot_drain_number(number *buffer, long count, global number *to, bool is_last)
{
    long at = 0, head = min(count, (long)(-(size_t)to / sizeof(number) % 16));
    ROLLED for (; at < head; at++)
        to[at] = buffer[at];
    ROLLED for (; at + 16 <= count; at += 16)
        ot_store_past_cache_number16(LOAD(number, 16, buffer + at), to + at);
    ROLLED for (; is_last && at < count; at++)
        to[at] = buffer[at];
    STORE(number, 16, LOAD(number, 16, buffer + at), buffer)
    return count - at;
}
