#include "runtime/bridge.h"

#include "core/hash_table.h"

#include <stdio.h>
#include <time.h>

enum { IDLE_SECONDS = 1 };

/* A fence to await, and then a gate to open or something to do. */
struct crossing {
    struct runtime *source;
    struct backend_fence *fence;
    struct backend_gate *gate;
    bridge_action *action;
    void *data;
    size_t bytes;
    struct crossing *prev, *next;
};

/* The queue passes its gates in order, so taking them in order delays none. */
struct bridge {
    const struct backend *backend; /* of the waiting queue */
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    struct crossing *crossings;
    bool has_thread;
};

static struct {
    pthread_mutex_t lock;
    atomic_bool is_set;
    char cause[512];
} failure = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void pass_error_on(const struct runtime *source)
{
    pthread_mutex_lock(&failure.lock);
    snprintf(failure.cause, sizeof failure.cause, "a wait for %s failed: %s", source->id,
             ot_error_cause());
    failure.is_set = true;
    pthread_mutex_unlock(&failure.lock);
    ot_clear_error();
}

bool ot_check_bridges(void)
{
    if (!failure.is_set || ot_failed())
        return !ot_failed();
    pthread_mutex_lock(&failure.lock);
    bool ok = !atomic_exchange(&failure.is_set, false) || ot_fail(FAIL_DEVICE, "%s", failure.cause);
    pthread_mutex_unlock(&failure.lock);
    return ok;
}

/* The gate opens after a failure too, so that nothing hangs. */
static void cross(const struct bridge *bridge, struct crossing *crossing)
{
    const struct backend *source = crossing->fence ? crossing->source->backend : NULL;
    if (source && !source->fence_await(crossing->fence))
        pass_error_on(crossing->source);
    if (crossing->gate)
        bridge->backend->let_go(crossing->gate);
    else if (crossing->action)
        crossing->action(crossing->data, crossing->bytes);
    if (source)
        source->fence_release(crossing->fence);
    ot_free(crossing);
}

/* Null when the thread is to end. */
static struct crossing *next_crossing(struct bridge *bridge)
{
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec += IDLE_SECONDS;
    pthread_mutex_lock(&bridge->lock);
    while (!bridge->crossings &&
           pthread_cond_timedwait(&bridge->has_work, &bridge->lock, &limit) == 0)
        continue;
    struct crossing *crossing = bridge->crossings;
    if (crossing)
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a lone head is its own prev */
        DL_DELETE(bridge->crossings, crossing);
    bridge->has_thread = crossing;
    pthread_mutex_unlock(&bridge->lock);
    return crossing;
}

static void *serve(void *bridge)
{
    for (struct crossing *crossing; (crossing = next_crossing(bridge));)
        cross(bridge, crossing);
    return NULL;
}

/* Where no thread can be had, the caller does the waiting. */
static void hand_over(struct bridge *bridge, struct crossing *crossing)
{
    pthread_t thread;
    pthread_mutex_lock(&bridge->lock);
    if (!bridge->has_thread && pthread_create(&thread, NULL, serve, bridge) == 0) {
        pthread_detach(thread);
        bridge->has_thread = true;
    }
    bool is_taken = bridge->has_thread;
    if (is_taken)
        DL_APPEND(bridge->crossings, crossing);
    pthread_mutex_unlock(&bridge->lock);
    if (is_taken)
        pthread_cond_signal(&bridge->has_work);
    else
        cross(bridge, crossing);
}

struct crossing *ot_crossing_new(void)
{
    return ot_alloc(sizeof(struct crossing));
}

struct crossing *ot_bridge_reserve(struct queue *queue)
{
    if (!queue->bridge && (queue->bridge = ot_alloc_zeroed(1, sizeof *queue->bridge))) {
        queue->bridge->backend = queue->runtime->backend;
        pthread_mutex_init(&queue->bridge->lock, NULL);
        pthread_cond_init(&queue->bridge->has_work, NULL);
    }
    return queue->bridge ? ot_crossing_new() : NULL;
}

struct backend_fence *ot_bridge_record(struct queue *queue)
{
    const struct backend *backend = queue->runtime->backend;
    return backend->signal_at_end ? backend->signal_at_end(queue->backend_queue)
                                  : backend->record(queue->backend_queue, false);
}

static struct backend_fence *fence_to_await(const struct backend *backend,
                                            struct backend_fence *fence)
{
    if (backend->signal_after)
        return backend->signal_after(fence);
    backend->fence_retain(fence);
    return fence;
}

void ot_bridge_do_after(struct queue *queue, struct crossing *room, struct backend_fence *fence,
                        bridge_action *action, void *data, size_t bytes)
{
    *room = (struct crossing){
        .source = queue->runtime, .fence = fence, .action = action, .data = data, .bytes = bytes};
    hand_over(queue->bridge, room);
}

bool ot_bridge_wait(struct queue *queue, struct runtime *source, struct backend_fence *fence)
{
    bool reached = false;
    if (!source->backend->fence_poll(fence, &reached))
        return false;
    if (reached)
        return source->backend->fence_await(fence);
    struct crossing *crossing = ot_bridge_reserve(queue);
    struct backend_fence *awaited = crossing ? fence_to_await(source->backend, fence) : NULL;
    struct backend_gate *gate =
        awaited ? queue->runtime->backend->hold(queue->backend_queue) : NULL;
    if (!gate) {
        if (awaited)
            source->backend->fence_release(awaited);
        ot_free(crossing);
        return false;
    }
    *crossing = (struct crossing){.source = source, .fence = awaited, .gate = gate};
    hand_over(queue->bridge, crossing);
    return true;
}

static struct bridge aside = {.lock = PTHREAD_MUTEX_INITIALIZER,
                              .has_work = PTHREAD_COND_INITIALIZER};

bool ot_await_aside(struct queue *queue)
{
    struct crossing *crossing = ot_crossing_new();
    queue_lock(queue);
    struct backend_fence *end =
        crossing ? queue->runtime->backend->record(queue->backend_queue, false) : NULL;
    queue_unlock(queue);
    if (!end) {
        ot_free(crossing);
        return false;
    }
    *crossing = (struct crossing){.source = queue->runtime, .fence = end};
    hand_over(&aside, crossing);
    return true;
}

void ot_do_aside(struct crossing *room, bridge_action *action, void *data)
{
    *room = (struct crossing){.action = action, .data = data};
    hand_over(&aside, room);
}
