/* Launches kernels. A cl_kernel holds its arguments, so a thread has one to itself from setting
 * them until the launch is queued, and makes a further one rather than wait for another thread's.
 */
#include "opencl.h"

#include "core/latch.h"

#include <string.h>

/* It remembers its arguments, and a launch sets only those that have changed. */
struct instance {
    struct latch latch;
    cl_kernel kernel;
    uint64_t buffer_epoch;
    ARRAY(struct backend_buffer *) buffers;
    ARRAY(unsigned char) values;
    struct instance *next;
};

struct backend_kernel {
    cl_program program;
    struct instance *_Atomic instances;
    char name[];
};

/* The caller has its latch. */
static struct instance *add_instance(struct backend_kernel *kernel)
{
    struct instance *instance = ot_alloc_zeroed(1, sizeof *instance);
    if (!instance)
        return NULL;
    cl_int status;
    instance->kernel = clCreateKernel(kernel->program, kernel->name, &status);
    if (!opencl_ok(status, "clCreateKernel")) {
        ot_free(instance);
        return NULL;
    }
    latch_take(&instance->latch);
    while (!atomic_compare_exchange_weak(&kernel->instances, &instance->next, instance))
        continue;
    return instance;
}

struct backend_kernel *ot_opencl_kernel_new(struct backend_program *program, const char *name)
{
    size_t name_bytes = strlen(name) + 1;
    struct backend_kernel *kernel = ot_alloc_zeroed(1, sizeof *kernel + name_bytes);
    if (!kernel)
        return NULL;
    kernel->program = (cl_program)program;
    memcpy(kernel->name, name, name_bytes);
    struct instance *first = add_instance(kernel);
    if (!first) {
        ot_free(kernel);
        return NULL;
    }
    latch_drop(&first->latch);
    return kernel;
}

void ot_opencl_kernel_release(struct backend_kernel *kernel)
{
    for (struct instance *instance = kernel->instances, *next; instance; instance = next) {
        next = instance->next;
        clReleaseKernel(instance->kernel);
        ARRAY_RELEASE(instance->buffers);
        ARRAY_RELEASE(instance->values);
        ot_free(instance);
    }
    ot_free(kernel);
}

static bool set_buffers(struct instance *instance, const struct launch *launch)
{
    uint64_t epoch = ot_opencl_buffer_epoch;
    if (instance->buffer_epoch != epoch)
        instance->buffers.count = 0;
    instance->buffer_epoch = epoch;
    for (uint32_t i = 0; i < launch->buffer_count; i++) {
        if (i == instance->buffers.count && !ARRAY_PUSH(instance->buffers, NULL))
            return false;
        if (instance->buffers.items[i] == launch->buffers[i])
            continue;
        if (!OPENCL(clSetKernelArg, instance->kernel, i, sizeof(cl_mem),
                    (const void *)&launch->buffers[i]))
            return false;
        instance->buffers.items[i] = launch->buffers[i];
    }
    return true;
}

static bool set_values(struct instance *instance, const struct launch *launch)
{
    uint32_t bytes = launch->value_bytes;
    if (!bytes || (instance->values.count == bytes &&
                   memcmp(instance->values.items, launch->values, bytes) == 0))
        return true;
    instance->values.count = 0;
    if (!ARRAY_RESERVE(instance->values, bytes) ||
        !OPENCL(clSetKernelArg, instance->kernel, launch->buffer_count, bytes, launch->values))
        return false;
    memcpy(instance->values.items, launch->values, bytes);
    instance->values.count = bytes;
    return true;
}

/* It follows the other arguments, in those kernels that take it. */
static bool set_loop_watch(const struct instance *instance, const struct launch *launch,
                           cl_mem watch)
{
    cl_uint place = launch->buffer_count + (launch->value_bytes > 0), count;
    return OPENCL(clGetKernelInfo, instance->kernel, CL_KERNEL_NUM_ARGS, sizeof count, &count,
                  NULL) &&
           (count == place ||
            OPENCL(clSetKernelArg, instance->kernel, place, sizeof(cl_mem), (const void *)&watch));
}

bool ot_opencl_enqueue_kernel(struct backend_queue *queue, const struct launch *launch,
                              cl_event *event)
{
    size_t group[] = {launch->group_size, launch->y.group_size, launch->z.group_size};
    size_t items[] = {group[0] * launch->groups, group[1] * launch->y.groups,
                      group[2] * launch->z.groups};
    cl_uint axes = group[2] ? 3 : group[1] ? 2 : 1;
    struct instance *instance = launch->kernel->instances;
    while (instance && !latch_try(&instance->latch))
        instance = instance->next;
    if (!instance && !(instance = add_instance(launch->kernel)))
        return false;
    bool ok = set_buffers(instance, launch) && set_values(instance, launch) &&
              (!queue->loop_watch || set_loop_watch(instance, launch, queue->loop_watch)) &&
              OPENCL(clEnqueueNDRangeKernel, queue->queue, instance->kernel, axes, NULL, items,
                     group, ORDER(queue, *event));
    latch_drop(&instance->latch);
    return ok;
}
