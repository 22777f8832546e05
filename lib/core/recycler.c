#include "core/recycler.h"

#include "core/memory.h"

/* Recycling would hide a use after free from the sanitizer. */
#ifdef __SANITIZE_ADDRESS__
enum { MOST_SPARE = 0 };
#else
enum { MOST_SPARE = 4096 };
#endif

struct spare_block {
    struct spare_block *next;
};

static _Thread_local struct {
    struct spare_block *first;
    int count;
} spare;

void *ot_recycler_take(void)
{
    struct spare_block *block = spare.first;
    if (!block)
        return ot_alloc(RECYCLED_BYTES);
    spare.first = block->next;
    spare.count--;
    return block;
}

void ot_recycler_give(void *block)
{
    if (spare.count >= MOST_SPARE) {
        ot_free(block);
        return;
    }
    struct spare_block *given = block;
    given->next = spare.first;
    spare.first = given;
    spare.count++;
}

void ot_recycler_leave_thread(void)
{
    while (spare.first)
        ot_free(ot_recycler_take());
}
