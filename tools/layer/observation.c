/* Runs a launch a second time, on copies of its buffers, with a build that notes what it touches.
 * The program's own launch follows unchanged. See footprint/observation.h. */
#include "programs.h"

#include "footprint/observation.h"

#include <string.h>
#include <time.h>

/* Copies keep their alignment, and a small overrun stays out of the next one. */
enum { SLOT_ALIGNMENT = 1024, MAX_DATA_BYTES = 1 << 29, PATIENCE_SECONDS = 20 };

struct observation {
    const struct launch *launch;
    const struct kernel_model *model;
    const struct parameter *parameters;
    cl_context context;
    cl_device_id device;
    cl_command_queue queue;
    cl_mem arena;
    struct arena_header header;
};

static bool is_copied(const struct observation *observation, uint32_t argument)
{
    return observation->model->arguments.items[argument].is_global &&
           observation->parameters[argument].use.storage;
}

static uint64_t rounded_up(uint64_t bytes)
{
    return (bytes + SLOT_ALIGNMENT - 1) / SLOT_ALIGNMENT * SLOT_ALIGNMENT;
}

/* Arguments in one storage share a copy, so that they overlap as they really do. */
static void add_slot(struct observation *observation, const struct storage *storage)
{
    const struct parameter *parameters = observation->parameters;
    uint32_t count = observation->model->arguments.count;
    int64_t low = INT64_MAX, high = 0;
    for (uint32_t i = 0; i < count; i++) {
        const struct region *region = &parameters[i].use.region;
        if (is_copied(observation, i) && parameters[i].use.storage == storage) {
            low = region->offset < low ? region->offset : low;
            high = region->offset + region->run > high ? region->offset + region->run : high;
        }
    }
    low -= low % SLOT_ALIGNMENT;
    for (uint32_t i = 0; i < count; i++)
        if (is_copied(observation, i) && parameters[i].use.storage == storage)
            observation->header.offsets[i] =
                observation->header.data_end + (uint64_t)(parameters[i].origin - low);
    observation->header.data_end += rounded_up((uint64_t)(high - low)) + SLOT_ALIGNMENT;
}

static bool lay_out(struct observation *observation)
{
    observation->header.data_end = ARENA_DATA_OFFSET + SLOT_ALIGNMENT;
    for (uint32_t i = 0; i < observation->model->arguments.count; i++) {
        const struct parameter *parameter = &observation->parameters[i];
        if (parameter->use.storage && !parameter->handle)
            return false;
        if (is_copied(observation, i) && !observation->header.offsets[i])
            add_slot(observation, parameter->use.storage);
    }
    return observation->header.data_end <= MAX_DATA_BYTES;
}

static cl_kernel build_observer(const struct observation *observation)
{
    const char *source = observation->model->observing_source;
    cl_program program =
        ot_layer.next.clCreateProgramWithSource(observation->context, 1, &source, NULL, NULL);
    if (!program)
        return NULL;
    struct text options = {0};
    ot_text_printf(&options, "-w %s", observation->model->standard);
    cl_kernel kernel = NULL;
    if (ot_layer.next.clBuildProgram(program, 0, NULL, ot_text_string(&options), NULL, NULL) ==
        CL_SUCCESS)
        kernel =
            ot_layer.next.clCreateKernel(program, observation->launch->kernel->code->name, NULL);
    ot_text_release(&options);
    ot_layer.next.clReleaseProgram(program);
    return kernel;
}

/* It polls, so that a wait which the layer cannot foresee the end of does not hang the program. */
static bool has_finished_in_time(cl_event event)
{
    cl_int status = CL_QUEUED;
    long pause = 10000;
    for (int64_t waited = 0; waited / 1000000000 < PATIENCE_SECONDS; waited += pause) {
        if (ot_layer.next.clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status,
                                         &status, NULL) != CL_SUCCESS ||
            status <= CL_COMPLETE)
            break;
        nanosleep(&(struct timespec){.tv_nsec = pause}, NULL);
        pause = pause < 2000000 ? 2 * pause : pause;
    }
    return status == CL_COMPLETE;
}

static bool wait_for_inputs(const struct launch *launch)
{
    cl_event marker;
    if (ot_layer.next.clEnqueueMarkerWithWaitList(launch->queue, launch->wait_count, launch->waits,
                                                  &marker) != CL_SUCCESS)
        return false;
    for (cl_uint i = 0; i < launch->wait_count; i++) {
        cl_command_queue queue = NULL;
        ot_layer.next.clGetEventInfo(launch->waits[i], CL_EVENT_COMMAND_QUEUE,
                                     sizeof(cl_command_queue), &queue, NULL);
        if (queue)
            ot_layer.next.clFlush(queue);
    }
    ot_layer.next.clFlush(launch->queue);
    bool has_finished = has_finished_in_time(marker);
    ot_layer.next.clReleaseEvent(marker);
    return has_finished;
}

static size_t map_bytes(const struct observation *observation)
{
    return observation->header.data_end / observation->model->granule;
}

static bool fill_arena(struct observation *observation)
{
    const cl_icd_dispatch *cl = &ot_layer.next;
    size_t bytes = observation->header.data_end + ARENA_MAPS * map_bytes(observation);
    const cl_ulong zero = 0;
    observation->queue =
        cl->clCreateCommandQueue(observation->context, observation->device, 0, NULL);
    observation->arena =
        cl->clCreateBuffer(observation->context, CL_MEM_READ_WRITE, bytes, NULL, NULL);
    bool is_filled =
        observation->queue && observation->arena &&
        !cl->clEnqueueFillBuffer(observation->queue, observation->arena, &zero, sizeof zero, 0,
                                 bytes, 0, NULL, NULL) &&
        !cl->clEnqueueWriteBuffer(observation->queue, observation->arena, CL_TRUE, 0,
                                  sizeof observation->header, &observation->header, 0, NULL, NULL);
    for (uint32_t i = 0; is_filled && i < observation->model->arguments.count; i++)
        is_filled = !is_copied(observation, i) ||
                    !cl->clEnqueueCopyBuffer(observation->queue, observation->parameters[i].handle,
                                             observation->arena, 0, observation->header.offsets[i],
                                             (size_t)observation->parameters[i].use.region.run, 0,
                                             NULL, NULL);
    return is_filled;
}

static bool run_observer(const struct observation *observation, cl_kernel observer)
{
    const struct launch_shape *shape = &observation->launch->shape;
    bool is_set = !ot_layer.next.clSetKernelArg(observer, 0, sizeof(cl_mem), &observation->arena);
    for (uint32_t i = 0; is_set && i < observation->model->arguments.count; i++) {
        const struct parameter *parameter = &observation->parameters[i];
        const void *value = parameter->value.count ? parameter->value.items : NULL;
        is_set = !ot_layer.next.clSetKernelArg(observer, i + 1, parameter->bytes,
                                               is_copied(observation, i) ? NULL : value);
    }
    size_t offsets[3], sizes[3], group[3];
    for (int d = 0; d < 3; d++) {
        offsets[d] = (size_t)shape->offsets[d];
        sizes[d] = (size_t)shape->sizes[d];
        group[d] = (size_t)shape->group[d];
    }
    return is_set && !ot_layer.next.clEnqueueNDRangeKernel(observation->queue, observer,
                                                           (cl_uint)shape->rank, offsets, sizes,
                                                           *group ? group : NULL, 0, NULL, NULL);
}

/* The analysis tells which arguments can have made each kind of access to a shared copy. */
static bool add_maps(const struct observation *observation, const uint8_t *maps,
                     const struct launch_footprint *analysed, struct launch_footprint *observed)
{
    uint8_t done[MAX_OBSERVED_ARGUMENTS] = {0};
    for (uint32_t i = 0; i < analysed->touches.count; i++) {
        struct touch touch = analysed->touches.items[i];
        unsigned map = (touch.writes ? MAP_WRITES : 0) | (touch.is_atomic ? MAP_IS_ATOMIC : 0);
        if (touch.is_certain || !is_copied(observation, touch.argument) ||
            done[touch.argument] >> map & 1)
            continue;
        done[touch.argument] |= (uint8_t)(1U << map);
        if (!ot_touches_add_map(observed, touch, maps + map * map_bytes(observation),
                                observation->model->granule,
                                observation->header.offsets[touch.argument],
                                (uint64_t)observation->parameters[touch.argument].use.region.run))
            return false;
    }
    return true;
}

static bool read_maps(const struct observation *observation,
                      const struct launch_footprint *analysed, struct launch_footprint *observed)
{
    const cl_icd_dispatch *cl = &ot_layer.next;
    uint64_t has_strayed = true;
    cl->clEnqueueReadBuffer(observation->queue, observation->arena, CL_TRUE,
                            offsetof(struct arena_header, has_strayed), sizeof has_strayed,
                            &has_strayed, 0, NULL, NULL);
    uint8_t *maps =
        has_strayed
            ? NULL
            : cl->clEnqueueMapBuffer(observation->queue, observation->arena, CL_TRUE, CL_MAP_READ,
                                     observation->header.data_end,
                                     ARENA_MAPS * map_bytes(observation), 0, NULL, NULL, NULL);
    if (!maps)
        return false;
    bool is_read = add_maps(observation, maps, analysed, observed);
    cl->clEnqueueUnmapMemObject(observation->queue, observation->arena, maps, 0, NULL, NULL);
    return is_read;
}

/* A thread takes the kernel's observer while it uses it. */
static cl_kernel swap_observer(struct kernel *kernel, cl_kernel observer)
{
    ot_layer_lock();
    cl_kernel old = kernel->observer;
    kernel->observer = observer;
    ot_layer_unlock();
    return old;
}

bool ot_observe_launch(const struct launch *launch, const struct launch_footprint *analysed,
                       struct launch_footprint *observed)
{
    const cl_icd_dispatch *cl = &ot_layer.next;
    struct kernel *kernel = launch->kernel;
    struct observation observation = {
        .launch = launch, .model = kernel->code->model, .parameters = kernel->parameters.items};
    if (kernel->parameters.count > kernel->argument_count || !lay_out(&observation) ||
        cl->clGetCommandQueueInfo(launch->queue, CL_QUEUE_CONTEXT, sizeof(cl_context),
                                  &observation.context, NULL) ||
        cl->clGetCommandQueueInfo(launch->queue, CL_QUEUE_DEVICE, sizeof(cl_device_id),
                                  &observation.device, NULL))
        return false;
    cl_kernel observer = swap_observer(kernel, NULL);
    observer = observer ? observer : build_observer(&observation);
    bool is_ready = observer && wait_for_inputs(launch);
    bool is_observed = is_ready && fill_arena(&observation) &&
                       run_observer(&observation, observer) &&
                       read_maps(&observation, analysed, observed);
    if (observation.queue) {
        cl->clFinish(observation.queue);
        cl->clReleaseCommandQueue(observation.queue);
    }
    if (observation.arena)
        cl->clReleaseMemObject(observation.arena);
    observer = swap_observer(kernel, observer);
    if (observer)
        cl->clReleaseKernel(observer);
    ot_layer_lock();
    kernel->code->is_unobservable |= !is_ready;
    ot_layer_unlock();
    return is_observed;
}
