/* A checksum finds a source that has changed, and a page guard a target that is touched. */
#include "host_memory.h"

#include "channel.h"
#include "checksum.h"
#include "core/hash_table.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_COMPARED = 8, /* overlapping watches that a new one may replace */
    WAITED_CALLS = 4, /* of each site, where there is no protection key */
};

struct watch {
    struct span_node span;
    struct command *command;
    struct use use;
    struct region addresses;
    struct guard guard;
    uint64_t checksum;
    pthread_t thread;
    bool has_checksum, is_on_stack;
    bool may_guard;
    bool is_held;              /* it begins when a user event lets its command start */
    bool may_be_locked;        /* no other command uses its pages */
    bool is_early;             /* among the first of its site */
    bool is_repaired;          /* the call has waited for its command */
    struct watch *prev, *next; /* in its command until that is admitted, and then in its chain */
};

static struct span_node *sets[2]; /* sources and targets */
static ARRAY(struct watch *) chains;
static struct shared_clock handled; /* what the host had seen when the watches were last ended */
static size_t lockable_count;
static bool driver_has_memory, wants_guard;

static struct region addresses_of(const struct use *use)
{
    struct region addresses = use->region;
    addresses.offset = (int64_t)(use->address & UINT64_MAX >> 9);
    return addresses;
}

static bool overlaps(struct span_node *node, void *addresses)
{
    return ot_regions_overlap(&((struct watch *)node)->addresses, addresses);
}

static struct watch *find(bool is_target, const struct region *addresses, span_test *test)
{
    return (struct watch *)ot_spans_find(sets[is_target], (uintptr_t)addresses->offset,
                                         (uintptr_t)region_last(addresses) + 1, test,
                                         (void *)addresses);
}

static void report(const struct watch *watch, enum race_cause cause, const struct region *addresses,
                   struct party host)
{
    struct race race = {.cause = cause,
                        .earlier = party_of(watch->command, &watch->use),
                        .later = host,
                        .storage = watch->use.storage,
                        .earlier_region = watch->use.region,
                        .later_region = *addresses,
                        .serial = watch->command->tick,
                        .is_repaired = watch->is_repaired};
    race.later_region.offset += watch->use.region.offset - watch->addresses.offset;
    if (race.later_region.offset < 0) {
        race.later_region.run += race.later_region.offset;
        race.later_region.offset = 0;
    }
    if (ot_layer.has_doubt && is_certain(race.earlier.assumption))
        race.earlier.assumption = ASSUMES_NO_ORDER;
    if (watch->use.assumption != ASSUMES_OBSERVED)
        ot_report_race(&race);
}

/* This function's frame lies below all that the thread's stack still holds. */
static bool has_returned(const struct watch *watch)
{
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    return watch->is_on_stack && pthread_equal(watch->thread, pthread_self()) &&
           ot_is_on_own_stack(frame) && (uintptr_t)watch->addresses.offset < frame;
}

static void verify(struct watch *watch)
{
    const struct party host = {.call = CALL_HOST, .writes = true};
    if (has_returned(watch))
        report(watch, CAUSE_HOST_RETURN, &watch->addresses, host);
    else if (watch->has_checksum && ot_has_changed(&watch->addresses, watch->checksum))
        report(watch, CAUSE_HOST_CHANGE, &watch->addresses, host);
    watch->has_checksum = watch->is_on_stack = false;
}

static void on_release(const void *start, size_t bytes, const void *caller);
static void on_file_call(uintptr_t start, size_t bytes, bool fills, const void *caller);

static void set_hooks(void)
{
    if (!ot_preload)
        return;
    ot_preload->before_release = sets[0] || sets[1] ? on_release : NULL;
    ot_preload->on_file_call = lockable_count ? on_file_call : NULL;
}

static void drop(struct watch *watch)
{
    struct command *command = watch->command;
    struct watch **list = command->is_admitted ? &chains.items[command->chain] : &command->watches;
    DL_DELETE(*list, watch);
    if (command->target == watch)
        command->target = NULL;
    lockable_count -= watch->may_be_locked;
    ot_guard_remove(&watch->guard);
    ot_spans_remove(&sets[watch->use.writes], &watch->span);
    set_hooks();
    ot_storage_drop(watch->use.storage);
    ot_command_drop(command);
    ot_free(watch);
}

/* The allowance may run out in a signal's handler, which cannot say so. */
static void tell_if_cut_short(void)
{
    static bool has_told;
    if (has_told || !ot_has_lacked_allowance())
        return;
    has_told = true;
    ot_channel_tell(CHANNEL_NOTE, "watching the host's memory took too long, so it was skipped at "
                                  "times and an early use may have been missed");
}

static void end(struct watch *watch)
{
    tell_if_cut_short();
    verify(watch);
    drop(watch);
}

struct touch {
    struct region addresses;
    struct party host;
    enum race_cause cause;
};

static bool guards(struct span_node *node, void *addresses)
{
    return ((struct watch *)node)->guard.region && overlaps(node, addresses);
}

static void end_touched(const struct touch *touch)
{
    bool is_use = touch->cause == CAUSE_HOST_USE;
    for (int is_target = is_use; is_target < 2; is_target++) {
        for (struct watch *watch;
             (watch = find(is_target, &touch->addresses, is_use ? guards : overlaps));) {
            report(watch, touch->cause, &touch->addresses, touch->host);
            drop(watch);
        }
    }
}

void ot_host_free(const void *start, size_t bytes, call_site site)
{
    struct touch touch = {{.offset = (int64_t)(uintptr_t)start, .run = (int64_t)bytes},
                          {.site = site, .call = CALL_HOST, .writes = true},
                          CAUSE_HOST_FREE};
    end_touched(&touch);
}

void ot_host_load(const void *start, size_t bytes, call_site site)
{
    struct touch touch = {{.offset = (int64_t)(uintptr_t)start, .run = (int64_t)bytes},
                          {.site = site, .call = CALL_HOST},
                          CAUSE_HOST_USE};
    if (sets[true] && start && bytes && !(((uintptr_t)start | bytes) >> 55))
        end_touched(&touch);
}

/* Any thread calls the hooks with any locks held, so the layer's is taken only for a race. */
static bool is_watched(bool is_target, uintptr_t start, size_t bytes, span_test *test)
{
    if (ot_preload->thread()->pauses || !bytes || (start | bytes) >> 55)
        return false;
    struct region addresses = {.offset = (int64_t)start, .run = (int64_t)bytes};
    bool was_armed = ot_guard_lift();
    ot_spans_lock();
    bool is_found = find(is_target, &addresses, test);
    ot_spans_unlock();
    ot_guard_put_back(was_armed);
    return is_found;
}

static void on_release(const void *start, size_t bytes, const void *caller)
{
    if (!is_watched(false, (uintptr_t)start, bytes, overlaps) &&
        !is_watched(true, (uintptr_t)start, bytes, overlaps))
        return;
    PAUSE_GUARD;
    int error = errno;
    call_site site = ot_site_of((struct caller){(uintptr_t)caller, 0});
    ot_layer_lock();
    ot_host_free(start, bytes, site);
    ot_layer_unlock();
    errno = error;
}

static void *report_touch(void *touch)
{
    ot_layer_lock();
    end_touched(touch);
    ot_layer_unlock();
    return NULL;
}

/* Looking up source lines takes more stack than a signal's handler may have. */
static void on_touch(uintptr_t start, size_t bytes, bool writes, struct caller caller)
{
    struct touch touch = {{.offset = (int64_t)start, .run = (int64_t)bytes},
                          {.site = ot_site_of(caller), .call = CALL_HOST, .writes = writes},
                          CAUSE_HOST_USE};
    pthread_t thread;
    if (pthread_create(&thread, NULL, report_touch, &touch) == 0)
        pthread_join(thread, NULL);
    else
        report_touch(&touch);
}

static bool is_locked(struct span_node *node, void *addresses)
{
    return ((struct watch *)node)->guard.locked_end && overlaps(node, addresses);
}

/* Most threads' system calls do not trap, and on a locked page they would just fail. */
static void on_file_call(uintptr_t start, size_t bytes, bool fills, const void *caller)
{
    if (!is_watched(true, start, bytes, is_locked))
        return;
    PAUSE_GUARD;
    on_touch(start, bytes, fills, (struct caller){(uintptr_t)caller, 0});
}

/* At exit the frame of main has gone, but so has the program. */
static void end_all(bool verifies)
{
    ot_layer_lock();
    for (int is_target = 0; is_target < 2; is_target++) {
        while (sets[is_target]) {
            struct watch *watch = (struct watch *)sets[is_target];
            if (verifies && !watch->is_on_stack)
                verify(watch);
            drop(watch);
        }
    }
    ot_layer_unlock();
}

static void end_at_exit(void)
{
    end_all(true);
}

/* No command will touch a child's copy of the memory. */
static void end_in_child(void)
{
    end_all(false);
}

void ot_host_start(bool guards_pages)
{
    wants_guard = guards_pages;
    ot_guard_start(guards_pages ? on_touch : NULL);
    pthread_atfork(NULL, NULL, end_in_child);
    if (atexit(end_at_exit) != 0)
        ot_fail(FAIL_HOST_MEMORY, "the host has no room for an exit handler");
}

static bool unlock_pages(struct span_node *node, void *context)
{
    (void)context;
    struct watch *watch = (struct watch *)node;
    ot_guard_unlock(&watch->guard);
    lockable_count -= watch->may_be_locked;
    watch->may_be_locked = false;
    return false;
}

void ot_host_share_with_driver(void)
{
    if (!driver_has_memory)
        ot_spans_find(sets[true], 0, UINTPTR_MAX, unlock_pages, NULL);
    driver_has_memory = true;
}

void ot_host_forget(const void *start, size_t bytes)
{
    struct region addresses = {.offset = (int64_t)(uintptr_t)start, .run = (int64_t)bytes};
    for (int is_target = 0; is_target < 2; is_target++)
        for (struct watch *watch; (watch = find(is_target, &addresses, overlaps));)
            end(watch);
}

/* A map may bring the host's copy of a buffer up to date, even one for reading. */
static bool may_fill(const struct command *command, const struct use *use)
{
    return use->writes || command->mapping;
}

bool ot_host_prepare(const struct command *command, bool blocks)
{
    bool wants_event = false;
    for (uint32_t i = 0; i < command->uses.count; i++) {
        const struct use *use = &command->uses.items[i];
        if (!use->address)
            continue;
        struct region addresses = addresses_of(use);
        use->storage->was_written |= use->writes && !use->is_by_pointer;
        for (struct watch *watch;
             may_fill(command, use) && (watch = find(false, &addresses, overlaps));)
            end(watch);
        /* No page is locked while a later command may use it. */
        if (lockable_count)
            find(true, &addresses, unlock_pages);
        wants_event |= use->writes && use->is_by_pointer && ot_region_has_whole_page(&addresses);
    }
    return wants_event && !blocks && ot_guard_is_on();
}

struct repeat_search {
    const struct watch *watch;
    int tries;
};

static bool is_repeat(const struct watch *old, const struct watch *watch)
{
    return old->command != watch->command && old->command->queue == watch->command->queue &&
           watch->command->queue->is_in_order && old->use.assumption == watch->use.assumption &&
           ot_region_covers(&watch->addresses, &old->addresses);
}

static bool is_repeat_or_last_try(struct span_node *node, void *context)
{
    struct repeat_search *search = context;
    return is_repeat((struct watch *)node, search->watch) || ++search->tries == MAX_COMPARED;
}

/* The earlier command finishes first, so the later one's watch serves for both. */
static struct watch *find_repeated(const struct watch *watch)
{
    struct repeat_search search = {watch, 0};
    struct watch *old =
        (struct watch *)ot_spans_find(sets[watch->use.writes], watch->span.start, watch->span.end,
                                      is_repeat_or_last_try, &search);
    return old && is_repeat(old, watch) ? old : NULL;
}

/* A driver may write its own copy of a buffer back to the host's array when it likes. The cost of a
 * transfer's checksum is like its own, but a kernel's may be far above that of the kernel. */
static void take_checksum(struct watch *watch)
{
    const struct use *use = &watch->use;
    if (find(true, &watch->addresses, overlaps) ||
        (!use->is_by_pointer && (use->storage->was_written || !ot_has_allowance())))
        return;
    int64_t before = use->is_by_pointer ? 0 : ot_thread_nanoseconds();
    watch->checksum = ot_checksum(&watch->addresses);
    watch->has_checksum = true;
    if (!use->is_by_pointer)
        ot_spend_allowance(3 * (ot_thread_nanoseconds() - before));
}

/* Gives null if the target can be guarded from end to end. */
static const char *why_unguarded(const struct watch *watch)
{
    if (!ot_preload)
        return "LD_PRELOAD was lost";
    if (!ot_guard_is_on())
        return "the program uses ThreadSanitizer";
    if (ot_guard_has_key() || (watch->may_be_locked && ot_region_is_whole_pages(&watch->addresses)))
        return NULL;
    return "this machine has no protection keys, so only whole pages are guarded";
}

static void tell_if_unguarded(const struct watch *watch)
{
    static bool has_told;
    const char *reason = wants_guard && !has_told ? why_unguarded(watch) : NULL;
    if (!reason)
        return;
    has_told = true;
    const char *setting = getenv(CHANNEL_ACCEPT_UNGUARDED);
    bool is_accepted = setting && strcmp(setting, "1") == 0;
    ot_channel_tell(is_accepted ? CHANNEL_NOTE : CHANNEL_GAP,
                    "the host's early use of a read's target was not fully checked: %s%s", reason,
                    is_accepted ? "" : "; set " CHANNEL_ACCEPT_UNGUARDED "=1 to accept that");
}

static bool can_begin(const struct watch *watch)
{
    return is_certain(watch->use.assumption) && !ot_layer.has_doubt;
}

static void begin(struct watch *watch)
{
    watch->is_held = false;
    if (can_begin(watch) && !watch->use.writes) {
        take_checksum(watch);
    } else if (can_begin(watch) && watch->may_guard) {
        ot_guard_add(&watch->guard, &watch->addresses, !ot_layer_callbacks);
        tell_if_unguarded(watch);
    }
}

/* What the host does before it sets a user event comes before the commands that wait for it. But a
 * driver may copy the source of an upload as soon as that is enqueued. */
static bool is_held(const struct command *command, const struct use *use)
{
    bool waits = command->queue->fence && !command->queue->fence->is_admitted;
    for (uint32_t i = 0; !waits && i < command->waits.count; i++)
        waits = !command->waits.items[i]->is_admitted;
    return waits && (use->writes || !use->is_by_pointer);
}

static void add_watch(struct command *command, const struct use *use, bool may_guard)
{
    struct watch *watch = ot_alloc(sizeof *watch);
    if (!watch)
        return;
    *watch = (struct watch){.command = ot_command_hold(command),
                            .use = *use,
                            .addresses = addresses_of(use),
                            .thread = pthread_self(),
                            .may_guard = may_guard,
                            .is_held = is_held(command, use),
                            .is_early = ot_grant_allowance(command->site) < WAITED_CALLS};
    use->storage->references++;
    watch->span.start = (uintptr_t)watch->addresses.offset;
    watch->span.end = (uintptr_t)region_last(&watch->addresses) + 1;
    watch->is_on_stack = can_begin(watch) && ot_is_on_own_stack(watch->span.start);
    /* A thread whose stack is locked could not even take the signal. */
    watch->may_be_locked =
        can_begin(watch) && may_guard && ot_guard_is_on() && use->writes && use->is_by_pointer &&
        !use->storage->site && !watch->is_on_stack && ot_region_has_whole_page(&watch->addresses) &&
        !find(true, &watch->addresses, NULL) && !find(false, &watch->addresses, NULL);
    if (!watch->is_held)
        begin(watch);
    watch->may_be_locked &= watch->is_held || watch->guard.region;
    lockable_count += watch->may_be_locked;
    struct watch *repeated = watch->is_held ? NULL : find_repeated(watch);
    ot_spans_add(&sets[use->writes], &watch->span);
    DL_APPEND(command->watches, watch);
    set_hooks();
    if (repeated)
        end(repeated);
}

static bool is_of_map(struct span_node *node, void *addresses)
{
    return ((struct watch *)node)->command->mapping && guards(node, addresses);
}

void ot_host_map_again(const struct use *mapped)
{
    struct region addresses = addresses_of(mapped);
    for (struct watch *watch; (watch = find(true, &addresses, is_of_map));)
        end(watch);
}

/* Of a command that makes or ends a mapping, only the memory that a map fills is watched. */
void ot_host_watch(struct command *command, const struct use *mapped)
{
    if (mapped)
        add_watch(command, mapped, !home_of(mapped->storage)->open_mappings.count);
    for (int writes = 1; writes >= 0; writes--) {
        for (uint32_t i = 0; !command->mapping && i < command->uses.count; i++) {
            const struct use *use = &command->uses.items[i];
            if (use->address && use->writes == writes)
                add_watch(command, use, true);
        }
    }
}

void ot_host_admit(struct command *command)
{
    while (chains.count <= command->chain)
        if (!ARRAY_PUSH(chains, NULL))
            return;
    struct watch *first = command->watches;
    DL_CONCAT(chains.items[command->chain], command->watches);
    command->watches = NULL;
    for (struct watch *watch = first, *next; watch; watch = next) {
        next = watch->next;
        if (command->is_cancelled) {
            drop(watch);
        } else if (watch->is_held) {
            watch->may_guard &=
                !command->mapping || home_of(watch->use.storage)->open_mappings.count == 1;
            begin(watch);
        }
    }
}

/* Gives the first. The command has only just been submitted, so they are the last in its chain. */
static struct watch *watches_of(const struct command *command)
{
    if (!command->is_admitted)
        return command->watches;
    struct watch *head = command->chain < chains.count ? chains.items[command->chain] : NULL,
                 *first = NULL;
    for (struct watch *watch = head ? head->prev : NULL;
         watch && watch->command->tick >= command->tick; watch = watch == head ? NULL : watch->prev)
        first = watch;
    return first && first->command == command ? first : NULL;
}

/* With no key, a target is guarded only once it has been filled, so the call waits for that. */
enum follow_up ot_host_plan_follow_up(struct command *command)
{
    bool may_wait = command->is_admitted && !ot_layer_callbacks && !ot_layer.has_doubt;
    enum follow_up follow_up = FOLLOW_UP_NONE;
    for (struct watch *watch = watches_of(command); watch && watch->command == command;
         watch = watch->next) {
        watch->is_repaired =
            ot_layer.repairs && may_wait && (watch->use.is_by_pointer || command->mapping);
        bool needs_wait = watch->may_be_locked && watch->is_early && !ot_guard_has_key() &&
                          !ot_layer.timeline && !ot_needs_other_flush(command);
        if (watch->is_repaired || (may_wait && needs_wait))
            follow_up = FOLLOW_UP_WAIT;
        else if (watch->may_be_locked && !follow_up)
            follow_up = FOLLOW_UP_CALLBACK;
        if (watch->may_be_locked)
            command->target = watch;
    }
    return follow_up;
}

static void CL_CALLBACK lock_target(cl_event event, cl_int status, void *argument)
{
    (void)event;
    struct command *command = argument;
    ot_layer_lock();
    if (status == CL_COMPLETE && command->target && command->target->may_be_locked &&
        !driver_has_memory && !ot_layer.has_doubt)
        ot_guard_lock(&command->target->guard);
    ot_command_drop(command);
    ot_layer_unlock();
}

void ot_host_follow_up(enum follow_up follow_up, struct command *command, cl_event event)
{
    if (follow_up == FOLLOW_UP_WAIT)
        lock_target(event, ot_layer.next.clWaitForEvents(1, &event), command);
    else if (ot_layer.next.clSetEventCallback(event, CL_COMPLETE, lock_target, command) !=
             CL_SUCCESS)
        lock_target(event, CL_INVALID_EVENT, command);
}

static bool end_chain(void *context, uint32_t chain, uint64_t from, uint64_t to)
{
    (void)context, (void)from;
    while (chain < chains.count && chains.items[chain] && chains.items[chain]->command->tick <= to)
        end(chains.items[chain]);
    return true;
}

void ot_host_see(void)
{
    if (!sets[0] && !sets[1])
        return;
    ot_shared_clock_compare(handled, ot_seen[VIEW_PLAIN], end_chain, NULL);
    ot_shared_clock_assign(&handled, ot_seen[VIEW_PLAIN]);
}
