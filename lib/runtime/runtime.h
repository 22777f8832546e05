/* The devices of the process. Each has a runtime, which lasts as long as the process does.
 *
 * No lock covers a whole device. A thread takes, in this order: queues; events and storages; then
 * locks that are held only around a list or a call to the back end. It never blocks on a second
 * queue, event or storage while it holds one: it tries, and on failure lets go and starts again. */
#ifndef OT_RUNTIME_RUNTIME_H
#define OT_RUNTIME_RUNTIME_H

#include "core/diagnostic.h"
#include "device/choice.h"
#include "runtime/block_cache.h"

#include <pthread.h>
#include <stdatomic.h>

struct runtime {
    struct device *_Atomic device; /* null until it is opened */
    const struct backend *backend;
    int ordinal;              /* -1 if it was adopted */
    uint32_t number;          /* 0 is the default device */
    char id[DEVICE_ID_BYTES]; /* "opencl:1" */
    char name[192];           /* the id and the model */
    struct stream *main_stream;

    struct block_cache device_cache, host_cache;
    struct kernel *kernels; /* the kernel cache's */
    pthread_mutex_t side_lock;
    struct backend_queue *side_queue; /* see fault.c */
};

/* Until it is first needed, it does not know which device it stands for. */
extern struct runtime ot_default_runtime;

extern atomic_uint ot_runtime_count;

/* Takes an id, or a back end's name for its best device. It opens nothing. Unless `must_exist`,
 * an id that names no device of this machine gives a runtime too, which fails to open. */
struct runtime *ot_find_runtime(const char *id, bool must_exist);
/* Makes a further device of one that was opened elsewhere. Its id is like "opencl:adopted0". */
struct runtime *ot_adopt_device(const struct backend *backend, struct device *device);
/* Null past the last. */
struct runtime *ot_runtime_at(uint32_t number);
/* Null if it is the default device and there is none. */
const char *ot_runtime_id(struct runtime *runtime);
bool ot_open_device(struct runtime *runtime);

static inline bool runtime_ready(struct runtime *runtime)
{
    return runtime->device || ot_open_device(runtime);
}

/* Whether their driver itself waits and copies between them. */
static inline bool are_peers(const struct runtime *a, const struct runtime *b)
{
    return a->backend == b->backend && a->backend->wait_across;
}

/* For messages. In a fake scope there may be no default device. */
static inline const char *runtime_label(const struct runtime *runtime)
{
    return *runtime->id ? runtime->id : "the default device";
}

/* For an object that a table finds, but holds no reference to. */
static inline bool retain_unless_released(atomic_uint *references)
{
    unsigned count = *references;
    while (count && !atomic_compare_exchange_weak(references, &count, count + 1))
        continue;
    return count;
}

static inline void atomic_raise(_Atomic int64_t *value, int64_t least)
{
    int64_t old = atomic_load(value);
    while (old < least && !atomic_compare_exchange_weak(value, &old, least))
        continue;
}

#endif
