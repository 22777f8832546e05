/* Stores a buffer's elements in aligned vectors. Unless these are the last, what does not fill a
 * vector moves to the buffer's front, and the result counts it. */
INLINE long ot_drain_numberN(number *buffer, long count, global number *to, bool is_last, bool past_cache)
{
    long at = 0, head = min(count, (long)(-(size_t)to / sizeof(number) % LANES));
    ROLLED for (; at < head; at++)
        to[at] = buffer[at];
    ROLLED for (; at + LANES <= count; at += LANES) {
        if (past_cache)
            ot_store_past_cache_numberN(LOAD(number, LANES, buffer + at), to + at);
        else
            STORE(number, LANES, LOAD(number, LANES, buffer + at), to + at)
    }
    ROLLED for (; is_last && at < count; at++)
        to[at] = buffer[at];
    STORE(number, LANES, LOAD(number, LANES, buffer + at), buffer)
    return count - at;
}
