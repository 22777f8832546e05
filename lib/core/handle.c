#include "core/handle.h"

#include "core/diagnostic.h"

#include <inttypes.h>
#include <pthread.h>

enum { CHUNK_SLOTS = 1 << HANDLE_CHUNK_BITS, BATCH = 1024 };

#define GENERATION (UINT64_C(1) << HANDLE_INDEX_BITS)
#define WITHOUT_KIND ((UINT64_C(1) << HANDLE_KIND_SHIFT) - 1)

struct free_list {
    struct handle_slot *first;
    uint32_t count;
};

struct handle_slot *_Atomic ot_handle_chunks[HANDLE_CHUNKS];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint32_t chunk_count;
static struct free_list shared;
static _Thread_local struct free_list spare;

static void push(struct free_list *list, struct handle_slot *slot)
{
    slot->next_free = list->first;
    list->first = slot;
    list->count++;
}

static struct handle_slot *pop(struct free_list *list)
{
    struct handle_slot *slot = list->first;
    list->first = slot->next_free;
    list->count--;
    return slot;
}

static void move_slots(struct free_list *to, struct free_list *from, uint32_t most)
{
    for (; most && from->first; most--)
        push(to, pop(from));
}

static void add_chunk(void)
{
    if (chunk_count == HANDLE_CHUNKS) {
        ot_fail(FAIL_LIMIT, "the limit of 2^%d live handles is reached", HANDLE_INDEX_BITS);
        return;
    }
    struct handle_slot *chunk = ot_alloc_zeroed(CHUNK_SLOTS, sizeof *chunk);
    if (!chunk)
        return;
    for (uint32_t i = 0; i < CHUNK_SLOTS; i++) {
        atomic_init(&chunk[i].id, chunk_count * CHUNK_SLOTS + i);
        push(&shared, &chunk[i]);
    }
    atomic_store_explicit(&ot_handle_chunks[chunk_count++], chunk, memory_order_release);
}

struct handle_slot *ot_handle_new(enum handle_kind kind, void *object)
{
    if (!spare.first) {
        pthread_mutex_lock(&lock);
        if (!shared.first)
            add_chunk();
        move_slots(&spare, &shared, BATCH);
        pthread_mutex_unlock(&lock);
        if (!spare.first)
            return NULL;
    }
    struct handle_slot *slot = pop(&spare);
    slot->object = object;
    slot->owner = NULL;
    slot->owner_depth = 0;
    slot->borrowed = false;
    uint64_t id = (handle_id(slot) + GENERATION) | (uint64_t)kind << HANDLE_KIND_SHIFT;
    atomic_store_explicit(&slot->id, id, memory_order_release);
    return slot;
}

static void share_spare_slots(uint32_t most)
{
    pthread_mutex_lock(&lock);
    move_slots(&shared, &spare, most);
    pthread_mutex_unlock(&lock);
}

void ot_handle_retire(struct handle_slot *slot)
{
    uint64_t id = handle_id(slot) & WITHOUT_KIND;
    atomic_store_explicit(&slot->id, id, memory_order_release);
    /* A slot that has used up its generations is dropped, so that no id ever comes back. */
    if (id + GENERATION > WITHOUT_KIND)
        return;
    push(&spare, slot);
    if (spare.count > 4 * BATCH)
        share_spare_slots(BATCH);
}

void ot_handle_leave_thread(void)
{
    share_spare_slots(spare.count);
}

const char *ot_handle_kind_name(enum handle_kind kind)
{
    static const char *const names[HANDLE_KINDS] = {
        [HANDLE_TENSOR] = "a tensor",     [HANDLE_STREAM] = "a stream",
        [HANDLE_EVENT] = "an event",      [HANDLE_SCOPE] = "a scope",
        [HANDLE_FUNCTION] = "a function", [HANDLE_KERNEL] = "a kernel",
    };
    return kind < HANDLE_KINDS ? names[kind] : "a size";
}

void ot_handle_refuse(uint64_t id, enum handle_kind kind, const char *parameter)
{
    enum handle_kind actual = handle_kind_of(id);
    const struct handle_slot *slot = handle_slot_at(id);
    const char *wanted = ot_handle_kind_name(kind);
    uint64_t age = id & WITHOUT_KIND;
    bool was_issued = actual && actual < HANDLE_KINDS && slot && age >= GENERATION &&
                      age <= (handle_id(slot) & WITHOUT_KIND);
    if (id == 0)
        ot_fail(FAIL_NULL_HANDLE, "'%s' is null, where %s is needed", parameter, wanted);
    else if (!was_issued && (!handle_is_size(id) || actual == kind))
        ot_fail(FAIL_FORGED_HANDLE, "'%s' is no handle (its id is 0x%" PRIx64 ")", parameter, id);
    else if (actual != kind)
        ot_fail(FAIL_WRONG_HANDLE, "'%s' is %s, not %s", parameter, ot_handle_kind_name(actual),
                wanted);
    else if (kind == HANDLE_SCOPE)
        ot_fail(FAIL_SCOPE_ORDER, "the scope has already been exited");
    else
        ot_fail(FAIL_STALE_HANDLE, "'%s' is %s that has been freed", parameter, wanted);
}
