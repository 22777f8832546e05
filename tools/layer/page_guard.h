/* Traps the host's loads, stores and system calls on memory that a command is still filling.
 *
 * The pages get a protection key, which is denied only to threads that enqueue such commands, and
 * only while they are outside OpenCL. The driver and all other threads notice nothing, so the
 * command runs as it would. When a denied thread touches a neighbour on such a page or makes a
 * system call, it gets the key back for that one instruction.
 *
 * Once the command has finished, its whole pages can also be *locked* against every thread, until
 * the host sees it finish. That needs no key. */
#ifndef OT_LAYER_PAGE_GUARD_H
#define OT_LAYER_PAGE_GUARD_H

#include "core/region.h"
#include "preload.h"
#include "sites.h"
#include "spans.h"

struct guard {
    struct span_node pages;
    const struct region *region; /* of addresses; null while it guards nothing */
    uintptr_t locked_start, locked_end;
    int protection;
};

/* Called on the thread that touched guarded bytes. It must remove the guards on them. */
typedef void touch_handler(uintptr_t start, size_t bytes, bool writes, struct caller caller);

/* Null if the command's library was not preloaded. */
extern struct preload *ot_preload;

/* In page_guard.c. With no handler, nothing is ever guarded. */
void ot_guard_start(touch_handler *handler);
bool ot_guard_is_on(void);
/* These need the layer's lock. The first may decline, and the last takes one that is not added. */
void ot_guard_add(struct guard *guard, const struct region *region, bool watches_thread);
void ot_guard_lock(struct guard *guard);
void ot_guard_unlock(struct guard *guard);
void ot_guard_remove(struct guard *guard);
/* It needs no lock. */
bool ot_has_guards(void);
bool ot_region_has_whole_page(const struct region *region);
bool ot_region_is_whole_pages(const struct region *region);
/* Whether the address is in the calling thread's stack. */
bool ot_is_on_own_stack(uintptr_t address);

/* For traps.c. */
bool ot_guard_covers(uintptr_t start, size_t bytes, bool *is_near_edge);
unsigned ot_guard_unlock_count(void);
extern touch_handler *ot_touch_handler;

/* In traps.c. Between these, which nest, the calling thread is not denied the key. */
void ot_guard_pause(void);
void ot_guard_resume(void);
/* The same for a few steps that change no signal and no guard, and so with no system call. */
bool ot_guard_lift(void);
void ot_guard_put_back(bool was_armed);
/* Whether this processor and kernel can deny the key and trap system calls. */
bool ot_guard_has_key(void);
/* Takes over the signals, or takes them back. */
void ot_traps_install(void);

static inline void resume_at_exit(const char *unused)
{
    (void)unused;
    ot_guard_resume();
}

/* For the rest of the function. A driver may run commands on the thread that calls it. */
#define PAUSE_GUARD \
    __attribute__((cleanup(resume_at_exit), unused)) const char paused = (ot_guard_pause(), 0)

/* In allowance.c. Watching the host may take a small share of the program's time, and some more for
 * each new call site. */
bool ot_has_allowance(void);
bool ot_has_lacked_allowance(void);
void ot_spend_allowance(int64_t nanoseconds);
/* With the layer's lock. Gives how often the site has been granted before. */
uint32_t ot_grant_allowance(call_site site);
int64_t ot_thread_nanoseconds(void);

#endif
