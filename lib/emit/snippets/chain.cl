/* The threads of a launch share the groups of a chain of sections, and start a section only once the one
 * before it is done. A thread waits before it claims groups, and never after. So it waits only for threads
 * that are running, whatever the driver's schedule, and it may leave if they keep it waiting. */
#ifndef HAVE_CHAIN
#define HAVE_CHAIN
/* The counters, a cache line apart. The last thread to leave puts them back to 0. */
#define CLAIMED progress[0]
#define FINISHED progress[16]
#define LEFT progress[32]
#ifdef __x86_64__
#define RELAX __builtin_ia32_pause()
#else
#define RELAX
#endif

struct ot_claim { int section, first, count; };

/* Reports the last claim as finished, and makes the next. `borders` has each section's first group, and then the total. */
OUTLINE int ot_claim_groups(volatile global int *progress, const int *borders, int sections, struct ot_claim *claim)
{
    int threads = get_num_groups(0);
    __sync_synchronize();
    if (claim->count)
        atomic_add(&FINISHED, claim->count);
    for (int patience = 1 << 15; patience;) {
        int next = CLAIMED;
        while (claim->section < sections && next >= borders[claim->section + 1])
            claim->section++;
        if (claim->section == sections)
            break;
        if (FINISHED < borders[claim->section]) {
            RELAX;
            patience--;
            continue;
        }
        claim->first = next - borders[claim->section];
        claim->count = (borders[claim->section + 1] - next + 2 * threads - 1) / (2 * threads);
        if (atomic_cmpxchg(&CLAIMED, next, next + claim->count) == next) {
            __sync_synchronize();
            return 1;
        }
    }
    __sync_synchronize();
    if (atomic_inc(&LEFT) == threads - 1)
        CLAIMED = FINISHED = LEFT = 0;
    return 0;
}
#undef CLAIMED
#undef FINISHED
#undef LEFT
#endif
