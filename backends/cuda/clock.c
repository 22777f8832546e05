/* The time between two fences. The driver gives it as a float of milliseconds, which after an hour
 * moves in steps of 250 µs. So a long time is the difference of two readings of a clock of our own,
 * and a fence's reading is measured from a nearby anchor: a fence whose reading is known. */
#include "cuda_backend.h"

#include <math.h>

/* Up to this, a float is as fine as the events themselves: about 0.5 µs. */
static const double exact_ms = 4096;
/* They span 18 hours or more. Beyond that, the oldest makes room. */
enum { MAX_ANCHORS = 1 << 14 };

static bool measure(struct backend_fence *start, struct backend_fence *end, double *ms)
{
    float elapsed = 0;
    bool ok = CUDA(cuEventElapsedTime, &elapsed, start->event, end->event);
    *ms = elapsed;
    return ok;
}

/* Retained, or null if there is none. The search ends at the first that is near enough. */
static struct backend_fence *anchor_near(struct cuda_device *device, double ms)
{
    struct backend_fence *best = NULL;
    cuda_lock(device);
    for (uint32_t i = device->anchors.count;
         i-- && !(best && fabs(best->clock_ms - ms) <= exact_ms);) {
        struct backend_fence *anchor = device->anchors.items[i];
        if (!best || fabs(anchor->clock_ms - ms) < fabs(best->clock_ms - ms))
            best = anchor;
    }
    if (best)
        ot_cuda_fence_retain(best);
    cuda_unlock(device);
    return best;
}

static bool add_anchor(struct cuda_device *device, struct backend_fence *fence)
{
    struct backend_fence *oldest = NULL;
    cuda_lock(device);
    if (device->anchors.count == MAX_ANCHORS) {
        oldest = device->anchors.items[0];
        memmove((void *)device->anchors.items, (const void *)(device->anchors.items + 1),
                --device->anchors.count * sizeof(struct backend_fence *));
    }
    bool ok = ARRAY_PUSH(device->anchors, fence);
    if (ok)
        ot_cuda_fence_retain(fence);
    cuda_unlock(device);
    if (oldest)
        ot_cuda_fence_release(oldest);
    return ok;
}

/* Corrects an estimate of the fence's reading by the anchor that is nearest to it. */
static bool refine(struct backend_fence *fence, double *reading, bool *is_near)
{
    struct backend_fence *anchor = anchor_near(fence->queue->device, *reading);
    if (!anchor)
        return true;
    double distance;
    bool ok = measure(anchor, fence, &distance);
    *reading = anchor->clock_ms + distance;
    *is_near = fabs(distance) <= exact_ms;
    ot_cuda_fence_release(anchor);
    return ok;
}

static bool read_clock(struct backend_fence *fence, double estimate)
{
    if (!isnan(fence->clock_ms))
        return true;
    bool is_near = false;
    for (int round = 0; round < 2 && !is_near; round++)
        if (!refine(fence, &estimate, &is_near))
            return false;
    fence->clock_ms = estimate;
    return is_near || add_anchor(fence->queue->device, fence);
}

bool ot_cuda_elapsed(struct backend_fence *start, struct backend_fence *end, double *ms)
{
    if (!measure(start, end, ms))
        return false;
    if (fabs(*ms) <= exact_ms)
        return true;
    if (!read_clock(start, 0) || !read_clock(end, start->clock_ms + *ms))
        return false;
    *ms = end->clock_ms - start->clock_ms;
    return true;
}
