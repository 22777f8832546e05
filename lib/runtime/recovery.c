#include "runtime/recovery.h"

#include "runtime/allocator.h"
#include "runtime/drain.h"

#include <inttypes.h>

static _Atomic int64_t failed_runs, settled_runs;

bool ot_launch_with_room(struct queue *queue, const struct launch *launch)
{
    struct runtime *runtime = queue->runtime;
    if (runtime->backend->launch(queue->backend_queue, launch))
        return true;
    if (!ot_take_error(FAIL_DEVICE_MEMORY))
        return false;
    int64_t given_back = ot_release_cached_blocks(runtime);
    if (runtime->backend->launch(queue->backend_queue, launch))
        return true;
    if (ot_take_error(FAIL_DEVICE_MEMORY))
        ot_fail(FAIL_DEVICE_MEMORY,
                "the device has no room for a kernel and its buffers: tensors hold %" PRId64
                " of its %" PRId64 " bytes, and %" PRId64 " cached bytes were given back",
                (int64_t)runtime->device_cache.held, runtime->device->info.memory_bytes,
                given_back);
    return false;
}

bool ot_settle_failed_runs(void)
{
    int64_t failed = failed_runs;
    if (failed == settled_runs)
        return true;
    for (uint32_t i = 0; i < ot_queue_count; i++)
        if (!ot_await_queued(ot_queues[i]))
            return false;
    atomic_raise(&settled_runs, failed);
    return true;
}

void ot_note_failed_run(void)
{
    failed_runs++;
    ot_settle_failed_runs();
}
