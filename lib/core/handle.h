/* The table behind public handles. An id holds a kind, a generation and a slot's index.
 * Slots never move, so a lookup takes no lock. */
#ifndef OT_CORE_HANDLE_H
#define OT_CORE_HANDLE_H

#include "core/memory.h"

#include <stdatomic.h>

enum handle_kind {
    HANDLE_TENSOR = 1,
    HANDLE_STREAM,
    HANDLE_EVENT,
    HANDLE_SCOPE,
    HANDLE_FUNCTION,
    HANDLE_KERNEL,
    HANDLE_SAFETENSORS,
    HANDLE_KINDS,
    /* A size has no slot; see trace/sym.c. */
    HANDLE_SMALL_SIZE = 12,
    HANDLE_LARGE_SIZE,
    HANDLE_TRACED_SIZE,
};

enum {
    HANDLE_KIND_SHIFT = 60,
    HANDLE_INDEX_BITS = 28,
    HANDLE_CHUNK_BITS = 12,
    HANDLE_CHUNKS = 1 << (HANDLE_INDEX_BITS - HANDLE_CHUNK_BITS),
};

#define HANDLE_GENERATION (UINT64_C(1) << HANDLE_INDEX_BITS)
#define HANDLE_WITHOUT_KIND ((UINT64_C(1) << HANDLE_KIND_SHIFT) - 1)

struct handle_slot {
    _Atomic uint64_t id; /* a free slot keeps its last id, without the kind */
    union {
        void *object;
        struct handle_slot *next_free;
    };
    const void *owner; /* the context whose scope owns the handle, or null */
    uint32_t owner_depth;
    bool borrowed;
};

extern struct handle_slot *_Atomic ot_handle_chunks[HANDLE_CHUNKS];

static inline enum handle_kind handle_kind_of(uint64_t id)
{
    return (enum handle_kind)(id >> HANDLE_KIND_SHIFT);
}

static inline bool handle_is_size(uint64_t id)
{
    return handle_kind_of(id) >= HANDLE_SMALL_SIZE && handle_kind_of(id) <= HANDLE_TRACED_SIZE;
}

/* "a tensor" */
const char *ot_handle_kind_name(enum handle_kind kind);

/* The slot that an id points at, whoever holds it now. */
static inline struct handle_slot *handle_slot_at(uint64_t id)
{
    uint64_t index = id & ((1U << HANDLE_INDEX_BITS) - 1);
    struct handle_slot *chunk =
        atomic_load_explicit(&ot_handle_chunks[index >> HANDLE_CHUNK_BITS], memory_order_acquire);
    return chunk ? chunk + (index & ((1U << HANDLE_CHUNK_BITS) - 1)) : NULL;
}

/* Null unless the handle is live and of this kind. Sets no error. */
static inline struct handle_slot *handle_find(uint64_t id, enum handle_kind kind)
{
    struct handle_slot *slot = handle_kind_of(id) == kind ? handle_slot_at(id) : NULL;
    return slot && atomic_load_explicit(&slot->id, memory_order_acquire) == id ? slot : NULL;
}

/* Says why handle_find found nothing. */
__attribute__((cold)) void ot_handle_refuse(uint64_t id, enum handle_kind kind,
                                            const char *parameter);

static inline void *ot_handle_get(uint64_t id, enum handle_kind kind, const char *parameter)
{
    struct handle_slot *slot = handle_find(id, kind);
    if (slot)
        return slot->object;
    ot_handle_refuse(id, kind, parameter);
    return NULL;
}

/* Hands the thread's spare slots to the other threads. */
void ot_handle_leave_thread(void);

static inline uint64_t handle_id(const struct handle_slot *slot)
{
    return atomic_load_explicit(&slot->id, memory_order_relaxed);
}

/* Each thread has free slots of its own, and takes and shares them in batches. */
struct slot_list {
    struct handle_slot *first;
    uint32_t count;
};

enum { MAX_SPARE_SLOTS = 4096 };

extern _Thread_local struct slot_list ot_spare_slots;

__attribute__((cold)) void ot_take_spare_slots(void);
__attribute__((cold)) void ot_share_some_slots(void);

static inline void slot_list_push(struct slot_list *list, struct handle_slot *slot)
{
    slot->next_free = list->first;
    list->first = slot;
    list->count++;
}

static inline struct handle_slot *slot_list_pop(struct slot_list *list)
{
    struct handle_slot *slot = list->first;
    list->first = slot->next_free;
    list->count--;
    return slot;
}

/* `spare` is the thread's ot_spare_slots. */
static inline struct handle_slot *handle_new_from(struct slot_list *spare, enum handle_kind kind,
                                                  void *object)
{
    if (!spare->first)
        ot_take_spare_slots();
    if (!spare->first)
        return NULL;
    struct handle_slot *slot = slot_list_pop(spare);
    slot->object = object;
    slot->owner = NULL;
    slot->owner_depth = 0;
    slot->borrowed = false;
    uint64_t id = (handle_id(slot) + HANDLE_GENERATION) | (uint64_t)kind << HANDLE_KIND_SHIFT;
    atomic_store_explicit(&slot->id, id, memory_order_release);
    return slot;
}

static inline void handle_retire_to(struct slot_list *spare, struct handle_slot *slot)
{
    uint64_t id = handle_id(slot) & HANDLE_WITHOUT_KIND;
    atomic_store_explicit(&slot->id, id, memory_order_release);
    /* A slot that has used up its generations is dropped, so that no id ever comes back. */
    if (id + HANDLE_GENERATION > HANDLE_WITHOUT_KIND)
        return;
    slot_list_push(spare, slot);
    if (spare->count > MAX_SPARE_SLOTS)
        ot_share_some_slots();
}

static inline struct handle_slot *ot_handle_new(enum handle_kind kind, void *object)
{
    return handle_new_from(held_in_register(&ot_spare_slots), kind, object);
}

static inline void ot_handle_retire(struct handle_slot *slot)
{
    handle_retire_to(held_in_register(&ot_spare_slots), slot);
}

#endif
