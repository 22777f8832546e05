/* Which pages are guarded, and their protection. */
#include "page_guard.h"

#include "order/region.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MAX_GUARDS = 4096, /* each may split a mapping, and a process may have only so many */
    MAX_THREADS = 256,
    OVERREAD_BYTES = 256, /* how far the C library's string functions may read past a string */
};

struct range {
    uintptr_t start, end;
};

struct preload *ot_preload;
touch_handler *ot_touch_handler;
static struct span_node *guards;
static atomic_uint guard_count, unlock_count;
static uintptr_t page_bytes;
/* The kernel uses the pages of a thread's own data with that thread's rights, and kills it if it
 * may not. */
static struct range thread_pages[MAX_THREADS];
static size_t thread_count;

/* Starting a thread blocks all signals for a while, which would end the watch on its parent. */
static void pause_or_resume(bool pauses)
{
    if (pauses)
        ot_guard_pause();
    else
        ot_guard_resume();
}

void ot_guard_start(touch_handler *handler)
{
    page_bytes = (uintptr_t)sysconf(_SC_PAGESIZE);
    ot_preload = dlsym(RTLD_DEFAULT, PRELOAD_SYMBOL);
    /* ThreadSanitizer puts off signals, and cannot follow a thread through these. */
    ot_touch_handler = ot_preload && !dlsym(RTLD_DEFAULT, "__tsan_init") ? handler : NULL;
    if (ot_touch_handler)
        ot_preload->around_new_thread = pause_or_resume;
}

bool ot_guard_is_on(void)
{
    return ot_touch_handler != NULL;
}

bool ot_has_guards(void)
{
    return guard_count > 0;
}

static uintptr_t page_of(uintptr_t address)
{
    return address & -page_bytes;
}

static struct range whole_pages_of(const struct region *region)
{
    uintptr_t start = page_of((uintptr_t)region->offset + page_bytes - 1);
    uintptr_t end = page_of((uintptr_t)(region->offset + region->run));
    return (struct range){start, region->rank == 0 && end > start ? end : start};
}

bool ot_region_has_whole_page(const struct region *region)
{
    struct range pages = whole_pages_of(region);
    return pages.start < pages.end;
}

bool ot_region_is_whole_pages(const struct region *region)
{
    struct range pages = whole_pages_of(region);
    return pages.end - pages.start == (uintptr_t)region->run;
}

bool ot_is_on_own_stack(uintptr_t address)
{
    static _Thread_local struct range stack;
    pthread_attr_t attributes;
    if (!stack.end && pthread_getattr_np(pthread_self(), &attributes) == 0) {
        void *start = NULL;
        size_t bytes = 0;
        pthread_attr_getstack(&attributes, &start, &bytes);
        pthread_attr_destroy(&attributes);
        stack = (struct range){(uintptr_t)start, (uintptr_t)start + bytes};
    }
    return stack.start <= address && address < stack.end;
}

static int wants_executable_stack(struct dl_phdr_info *module, size_t size, void *context)
{
    (void)size, (void)context;
    for (int i = 0; i < module->dlpi_phnum; i++)
        if (module->dlpi_phdr[i].p_type == PT_GNU_STACK)
            return (module->dlpi_phdr[i].p_flags & PF_X) != 0;
    return 0;
}

/* A key of -1 leaves the pages with the one that they have. */
static bool protect(uintptr_t start, uintptr_t end, int protection, int key)
{
    int64_t before = ot_thread_nanoseconds();
    long status = key < 0 ? syscall(SYS_mprotect, start, end - start, protection)
                          : syscall(SYS_pkey_mprotect, start, end - start, protection, key);
    ot_spend_allowance(ot_thread_nanoseconds() - before);
    return status == 0;
}

/* Sets the key of those of the guard's pages that no guard in the set has. */
static void set_key(const struct guard *guard, int key)
{
    for (uintptr_t at = guard->pages.start, end = guard->pages.end; at < end;) {
        const struct span_node *next = ot_spans_find(guards, at, end, NULL, NULL);
        uintptr_t stop = next ? next->start : end;
        if (stop > at)
            protect(at, stop, guard->protection, key);
        at = next ? next->end : end;
    }
}

static void watch_thread(void)
{
    struct guard_thread *thread = ot_preload->thread();
    uintptr_t own = (uintptr_t)thread, control = (uintptr_t)pthread_self();
    struct range pages = {page_of(own < control ? own : control),
                          page_of(control + 3 * page_bytes / 4) + page_bytes};
    if (thread->is_watched || ot_spans_find(guards, pages.start, pages.end, NULL, NULL))
        return;
    size_t i = 0;
    while (i < thread_count && thread_pages[i].start != pages.start)
        i++;
    if (i == MAX_THREADS)
        return;
    thread_pages[i] = pages;
    thread_count += i == thread_count;
    thread->is_watched = true;
}

void ot_guard_add(struct guard *guard, const struct region *region, bool watches_thread)
{
    if (!ot_guard_is_on() || guard_count == MAX_GUARDS || !ot_has_allowance())
        return;
    ot_traps_install();
    if (watches_thread && ot_guard_has_key())
        watch_thread();
    struct range pages = {page_of((uintptr_t)region->offset),
                          page_of((uintptr_t)region_last(region)) + page_bytes};
    for (size_t i = 0; i < thread_count; i++)
        if (thread_pages[i].start < pages.end && pages.start < thread_pages[i].end)
            pages.end = thread_pages[i].start;
    if (pages.end <= pages.start)
        return;
    bool runs_code = ot_is_on_own_stack((uintptr_t)region->offset) &&
                     dl_iterate_phdr(wants_executable_stack, NULL);
    *guard = (struct guard){.pages = {.start = pages.start, .end = pages.end},
                            .region = region,
                            .protection = PROT_READ | PROT_WRITE | (runs_code ? PROT_EXEC : 0)};
    if (ot_guard_has_key())
        set_key(guard, ot_preload->key);
    ot_spans_add(&guards, &guard->pages);
    guard_count++;
}

void ot_guard_lock(struct guard *guard)
{
    struct range pages = guard->region ? whole_pages_of(guard->region) : (struct range){0};
    pages.end = pages.end < guard->pages.end ? pages.end : guard->pages.end;
    if (pages.start >= pages.end || guard->locked_end)
        return;
    guard->locked_start = pages.start;
    guard->locked_end = pages.end;
    protect(pages.start, pages.end, PROT_NONE, -1);
}

void ot_guard_unlock(struct guard *guard)
{
    if (guard->locked_end)
        protect(guard->locked_start, guard->locked_end, guard->protection, -1);
    unlock_count += guard->locked_end != 0;
    guard->locked_end = 0;
}

unsigned ot_guard_unlock_count(void)
{
    return unlock_count;
}

void ot_guard_remove(struct guard *guard)
{
    if (!guard->region)
        return;
    ot_guard_unlock(guard);
    ot_spans_remove(&guards, &guard->pages);
    guard_count--;
    if (ot_guard_has_key())
        set_key(guard, 0);
    guard->region = NULL;
}

static bool has_byte_of(struct span_node *node, void *bytes)
{
    return ot_regions_overlap(((struct guard *)node)->region, bytes);
}

bool ot_guard_covers(uintptr_t start, size_t bytes, bool *is_near_edge)
{
    struct region touched = {.offset = (int64_t)start, .run = (int64_t)bytes};
    if (!bytes || (start | bytes) >> 56)
        return false;
    ot_spans_lock();
    const struct guard *guard =
        (struct guard *)ot_spans_find(guards, start, start + bytes, has_byte_of, &touched);
    *is_near_edge =
        guard && (guard->region->rank || touched.offset - guard->region->offset < OVERREAD_BYTES ||
                  region_last(guard->region) - touched.offset < OVERREAD_BYTES);
    ot_spans_unlock();
    return guard != NULL;
}
