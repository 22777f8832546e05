/* Mesa's llvmpipe silently ends the loops of a work-item that has run too many iterations. A kernel
 * that finds this has happened says so in host memory. Nobody knows which tensors are wrong by
 * then, so every later wait for that device fails. */
#include "opencl.h"

#include <stdatomic.h>
#include <string.h>

/* Like its device, it lasts as long as the process. */
struct loop_watch {
    cl_context context;
    const volatile int *was_cut_short;
    struct loop_watch *next;
};

static struct loop_watch *_Atomic watches;

bool ot_opencl_watch_loops(struct opencl_device *device)
{
    static const int start[] = {0, 2};
    struct loop_watch *watch = ot_alloc_zeroed(1, sizeof *watch);
    if (!watch)
        return false;
    void *pages = NULL;
    device->loop_watch = (cl_mem)ot_opencl_buffer_in_pages(&device->base, sizeof start, &pages);
    if (!device->loop_watch) {
        ot_free(watch);
        return false;
    }
    watch->context = device->context;
    watch->was_cut_short = memcpy(pages, start, sizeof start);
    while (!atomic_compare_exchange_weak(&watches, &watch->next, watch))
        continue;
    return true;
}

bool ot_opencl_check_loops(cl_event event)
{
    for (const struct loop_watch *watch = watches; watch; watch = watch->next) {
        cl_context context;
        if (!*watch->was_cut_short)
            continue;
        if (!OPENCL(clGetEventInfo, event, CL_EVENT_CONTEXT, sizeof(cl_context), (void *)&context,
                    NULL))
            return false;
        if (context == watch->context)
            return ot_fail_with_hint(
                FAIL_DEVICE, "start the process again with another driver, such as PoCL",
                "Mesa's llvmpipe ended a kernel's loops at its limit of 65,535 iterations, so "
                "this device's results cannot be trusted");
    }
    return true;
}
