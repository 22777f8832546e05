#include "core/handle.h"

#include "core/diagnostic.h"

#include <inttypes.h>
#include <pthread.h>

enum { CHUNK_SLOTS = 1 << HANDLE_CHUNK_BITS, BATCH = MAX_SPARE_SLOTS / 4 };

struct handle_slot *_Atomic ot_handle_chunks[HANDLE_CHUNKS];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint32_t chunk_count;
static struct slot_list shared;
_Thread_local struct slot_list ot_spare_slots;

static void move_slots(struct slot_list *to, struct slot_list *from, uint32_t most)
{
    for (; most && from->first; most--)
        slot_list_push(to, slot_list_pop(from));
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
        slot_list_push(&shared, &chunk[i]);
    }
    atomic_store_explicit(&ot_handle_chunks[chunk_count++], chunk, memory_order_release);
}

void ot_take_spare_slots(void)
{
    pthread_mutex_lock(&lock);
    if (!shared.first)
        add_chunk();
    move_slots(&ot_spare_slots, &shared, BATCH);
    pthread_mutex_unlock(&lock);
}

static void share_spare_slots(uint32_t most)
{
    pthread_mutex_lock(&lock);
    move_slots(&shared, &ot_spare_slots, most);
    pthread_mutex_unlock(&lock);
}

void ot_share_some_slots(void)
{
    share_spare_slots(BATCH);
}

void ot_handle_leave_thread(void)
{
    share_spare_slots(ot_spare_slots.count);
}

const char *ot_handle_kind_name(enum handle_kind kind)
{
    static const char *const names[HANDLE_KINDS] = {
        [HANDLE_TENSOR] = "a tensor",
        [HANDLE_STREAM] = "a stream",
        [HANDLE_EVENT] = "an event",
        [HANDLE_SCOPE] = "a scope",
        [HANDLE_FUNCTION] = "a function",
        [HANDLE_KERNEL] = "a kernel",
        [HANDLE_SAFETENSORS] = "a safetensors file",
    };
    return kind < HANDLE_KINDS ? names[kind] : "a size";
}

void ot_handle_refuse(uint64_t id, enum handle_kind kind, const char *parameter)
{
    enum handle_kind actual = handle_kind_of(id);
    const struct handle_slot *slot = handle_slot_at(id);
    const char *wanted = ot_handle_kind_name(kind);
    uint64_t age = id & HANDLE_WITHOUT_KIND;
    bool was_issued = actual && actual < HANDLE_KINDS && slot && age >= HANDLE_GENERATION &&
                      age <= (handle_id(slot) & HANDLE_WITHOUT_KIND);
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
