#include "runtime/bridge.h"

#include "core/hash_table.h"

#include <stdio.h>
#include <time.h>

enum { IDLE_SECONDS = 1 };

struct crossing {
    struct runtime *source;
    struct backend_fence *fence;
    struct backend_gate *gate;
    struct crossing *prev, *next;
};

/* The lane passes its gates in order, so taking them in order delays none. */
struct bridge {
    const struct backend *backend; /* of the waiting lane */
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
    if (!crossing->source->backend->fence_await(crossing->fence))
        pass_error_on(crossing->source);
    crossing->source->backend->fence_release(crossing->fence);
    struct backend_gate *gate = crossing->gate;
    ot_free(crossing);
    bridge->backend->let_go(gate);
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

static bool hand_over(struct bridge *bridge, struct crossing *crossing)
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
    pthread_cond_signal(&bridge->has_work);
    return is_taken;
}

static struct bridge *bridge_of(struct lane *lane)
{
    if (!lane->bridge && (lane->bridge = ot_alloc_zeroed(1, sizeof *lane->bridge))) {
        lane->bridge->backend = lane->runtime->backend;
        pthread_mutex_init(&lane->bridge->lock, NULL);
        pthread_cond_init(&lane->bridge->has_work, NULL);
    }
    return lane->bridge;
}

bool ot_bridge_wait(struct lane *lane, struct runtime *source, struct backend_fence *fence)
{
    bool reached = false;
    if (!source->backend->fence_poll(fence, &reached))
        return false;
    if (reached)
        return source->backend->fence_await(fence);
    struct bridge *bridge = bridge_of(lane);
    struct crossing *crossing = bridge ? ot_alloc(sizeof *crossing) : NULL;
    struct backend_gate *gate = crossing ? bridge->backend->hold(lane->queue) : NULL;
    if (!gate) {
        ot_free(crossing);
        return false;
    }
    source->backend->fence_retain(fence);
    *crossing = (struct crossing){.source = source, .fence = fence, .gate = gate};
    if (!hand_over(bridge, crossing))
        cross(bridge, crossing);
    return true;
}
