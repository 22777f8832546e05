/* Kernels: what their arguments are bound to, and their launches. */
#include "programs.h"

#include "core/hash_table.h"
#include "core/index_map.h"

enum { NAME_BYTES = 256 };

/* Findings outlive kernels, so the names are kept for good, once for each spelling. */
static ARRAY(struct kernel_argument) arguments;
static struct index_map argument_of_hash;

const struct kernel_argument *ot_kernel_argument(uint16_t number)
{
    return number ? &arguments.items[number - 1] : NULL;
}

static uint16_t number_argument(const char *kernel, int index, const char *spelling)
{
    uint64_t hash = XXH3_64bits_withSeed(kernel, strlen(kernel), (uint64_t)index);
    uint32_t *number =
        index_map_at(&argument_of_hash, XXH3_64bits_withSeed(spelling, strlen(spelling), hash));
    if (number && *number == NO_INDEX && arguments.count < UINT16_MAX &&
        ARRAY_RESERVE(arguments, 1)) {
        char *kernel_copy = ot_duplicate_string(kernel), *name_copy = ot_duplicate_string(spelling);
        arguments.items[arguments.count++] = (struct kernel_argument){
            kernel_copy ? kernel_copy : "", name_copy ? name_copy : "", index};
        *number = arguments.count;
    }
    return number && *number != NO_INDEX ? (uint16_t)*number : 0;
}

static void drop_parameters(struct kernel *kernel, uint32_t kept)
{
    while (kernel->parameters.count > kept) {
        struct parameter *parameter = &kernel->parameters.items[--kernel->parameters.count];
        ot_storage_drop(parameter->use.storage);
        ARRAY_RELEASE(parameter->value);
    }
}

/* They are released once the lock has been dropped. */
static ARRAY(cl_kernel) spent_observers;

static void let_go(void *object)
{
    struct kernel *kernel = object;
    drop_parameters(kernel, 0);
    ot_kernel_code_drop(kernel->code);
    if (kernel->observer)
        (void)ARRAY_PUSH(spent_observers, kernel->observer);
    ARRAY_RELEASE(kernel->parameters);
    ot_free(kernel);
}

static struct handle_table kernels = {.let_go = let_go};

static enum declared declaration_of(cl_kernel kernel, cl_uint index)
{
    cl_kernel_arg_address_qualifier space = 0;
    cl_kernel_arg_access_qualifier access = 0;
    cl_kernel_arg_type_qualifier type = 0;
    cl_api_clGetKernelArgInfo ask = ot_layer.next.clGetKernelArgInfo;
    if (ask(kernel, index, CL_KERNEL_ARG_ADDRESS_QUALIFIER, sizeof space, &space, NULL) ||
        ask(kernel, index, CL_KERNEL_ARG_ACCESS_QUALIFIER, sizeof access, &access, NULL) ||
        ask(kernel, index, CL_KERNEL_ARG_TYPE_QUALIFIER, sizeof type, &type, NULL))
        return UNTOLD;
    if (access == CL_KERNEL_ARG_ACCESS_READ_ONLY || space == CL_KERNEL_ARG_ADDRESS_CONSTANT)
        return ONLY_READ;
    if (access == CL_KERNEL_ARG_ACCESS_WRITE_ONLY || access == CL_KERNEL_ARG_ACCESS_READ_WRITE)
        return ONLY_WRITTEN;
    if (space != CL_KERNEL_ARG_ADDRESS_GLOBAL)
        return NOT_MEMORY;
    return type & CL_KERNEL_ARG_TYPE_CONST ? ONLY_READ : MAY_BE_WRITTEN;
}

static cl_kernel add_kernel(cl_kernel handle)
{
    PAUSE_GUARD;
    struct kernel *kernel = handle ? ot_alloc_zeroed(1, sizeof *kernel) : NULL;
    if (!kernel)
        return handle;
    char name[4 * NAME_BYTES] = "a kernel";
    cl_uint count = 0;
    ot_layer.next.clGetKernelInfo(handle, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
    ot_layer.next.clGetKernelInfo(handle, CL_KERNEL_NUM_ARGS, sizeof count, &count, NULL);
    cl_program program = NULL;
    ot_layer.next.clGetKernelInfo(handle, CL_KERNEL_PROGRAM, sizeof(cl_program), &program, NULL);
    kernel->code = ot_kernel_code_of(program, name);
    for (cl_uint i = 0; i < count && ARRAY_RESERVE(kernel->parameters, 1); i++) {
        struct parameter parameter = {.declared = declaration_of(handle, i)};
        char spelling[NAME_BYTES] = "";
        ot_layer.next.clGetKernelArgInfo(handle, i, CL_KERNEL_ARG_NAME, sizeof spelling, spelling,
                                         NULL);
        ot_layer_lock();
        if (parameter.declared != NOT_MEMORY)
            parameter.use.argument = number_argument(name, (int)i, spelling);
        ot_layer_unlock();
        kernel->parameters.items[kernel->parameters.count++] = parameter;
    }
    kernel->argument_count = kernel->parameters.count;
    ot_layer_lock();
    kernel->indirect_argument = number_argument(name, -1, "");
    ot_handles_add(&kernels, handle, kernel);
    ot_layer_unlock();
    return handle;
}

static cl_kernel CL_API_CALL create_kernel(cl_program program, const char *name, cl_int *status)
{
    return add_kernel(ot_layer.next.clCreateKernel(program, name, status));
}

static cl_int CL_API_CALL create_kernels(cl_program program, cl_uint room, cl_kernel *made,
                                         cl_uint *count_out)
{
    cl_uint count = 0;
    cl_int status = ot_layer.next.clCreateKernelsInProgram(program, room, made, &count);
    if (status == CL_SUCCESS && count_out)
        *count_out = count;
    for (cl_uint i = 0; status == CL_SUCCESS && made && i < count; i++)
        add_kernel(made[i]);
    return status;
}

static void keep_value(struct parameter *parameter, const void *value, size_t bytes)
{
    parameter->value.count = 0;
    if (value && bytes && ARRAY_RESERVE(parameter->value, bytes)) {
        memcpy(parameter->value.items, value, bytes);
        parameter->value.count = (uint32_t)bytes;
    }
}

static cl_kernel CL_API_CALL clone_kernel(cl_kernel source, cl_int *status)
{
    cl_kernel handle = add_kernel(ot_layer.next.clCloneKernel(source, status));
    ot_layer_lock();
    const struct kernel *from = ot_handles_find(&kernels, source);
    struct kernel *to = ot_handles_find(&kernels, handle);
    if (from && to && ARRAY_RESERVE(to->parameters, from->parameters.count)) {
        to->parameters.count = from->parameters.count;
        for (uint32_t i = 0; i < from->parameters.count; i++) {
            struct parameter *copy = &to->parameters.items[i];
            const struct parameter *original = &from->parameters.items[i];
            *copy = *original;
            memset(&copy->value, 0, sizeof copy->value);
            keep_value(copy, original->value.items, original->value.count);
            if (copy->use.storage)
                copy->use.storage->references++;
        }
    }
    ot_layer_unlock();
    return handle;
}

static cl_int CL_API_CALL retain_kernel(cl_kernel kernel)
{
    ot_handles_retain(&kernels, kernel);
    return ot_layer.next.clRetainKernel(kernel);
}

static cl_int CL_API_CALL release_kernel(cl_kernel kernel)
{
    ot_handles_release(&kernels, kernel);
    ot_layer_lock();
    cl_kernel observer =
        spent_observers.count ? spent_observers.items[--spent_observers.count] : NULL;
    ot_layer_unlock();
    if (observer)
        ot_layer.next.clReleaseKernel(observer);
    return ot_layer.next.clReleaseKernel(kernel);
}

static void bind_image(struct parameter *parameter, const struct object *object)
{
    parameter->is_image = object->pixel_bytes;
    parameter->pixel_bytes = object->row_pitch ? (int64_t)object->pixel_bytes : 0;
    if (parameter->pixel_bytes) {
        parameter->extent[0] = (int64_t)(object->row_pitch / object->pixel_bytes);
        parameter->extent[1] = (int64_t)(object->slice_pitch / object->row_pitch);
        parameter->extent[2] = object->bytes / (int64_t)object->slice_pitch;
    }
}

/* The use is what is assumed of a kernel that has no model. */
static void bind_parameter(struct parameter *parameter, const struct object *object)
{
    struct use *use = &parameter->use;
    ot_storage_drop(use->storage);
    use->storage = object ? object->storage : NULL;
    use->region.run = 0;
    if (!object)
        return;
    use->storage->references++;
    bind_image(parameter, object);
    parameter->origin = object->offset;
    use->region.offset = object->offset;
    use->region.run = object->bytes;
    use->writes = parameter->declared != ONLY_READ && !(object->flags & CL_MEM_READ_ONLY);
    use->assumption = parameter->declared == UNTOLD ? ASSUMES_UNTOLD : ASSUMES_WRITE;
    if (!use->writes || parameter->declared == ONLY_WRITTEN || (object->flags & CL_MEM_WRITE_ONLY))
        use->assumption = ASSUMES_BYTES;
}

static struct parameter *parameter_of(cl_kernel handle, cl_uint index)
{
    struct kernel *kernel = ot_handles_find(&kernels, handle);
    return kernel && index < kernel->argument_count ? &kernel->parameters.items[index] : NULL;
}

static cl_int CL_API_CALL set_argument(cl_kernel kernel, cl_uint index, size_t bytes,
                                       const void *value)
{
    cl_int status = ot_layer.next.clSetKernelArg(kernel, index, bytes, value);
    if (status != CL_SUCCESS)
        return status;
    ot_layer_lock();
    struct parameter *parameter = parameter_of(kernel, index);
    if (parameter) {
        parameter->bytes = bytes;
        keep_value(parameter, value, bytes);
    }
    if (parameter && parameter->declared != NOT_MEMORY && bytes == sizeof(cl_mem)) {
        parameter->handle = NULL;
        if (value)
            memcpy(&parameter->handle, value, sizeof(cl_mem));
        parameter->is_null = !parameter->handle;
        bind_parameter(parameter, ot_handles_find(&ot_objects, parameter->handle));
    }
    ot_layer_unlock();
    return status;
}

static cl_int CL_API_CALL set_svm_argument(cl_kernel kernel, cl_uint index, const void *pointer)
{
    cl_int status = ot_layer.next.clSetKernelArgSVMPointer(kernel, index, pointer);
    ot_layer_lock();
    struct parameter *parameter = status == CL_SUCCESS ? parameter_of(kernel, index) : NULL;
    if (parameter) {
        bind_parameter(parameter, ot_svm_find(pointer));
        parameter->origin += ot_svm_offset(pointer);
        parameter->handle = NULL;
        parameter->is_null = !pointer;
    }
    ot_layer_unlock();
    return status;
}

static cl_int CL_API_CALL set_exec_info(cl_kernel handle, cl_kernel_exec_info name, size_t bytes,
                                        const void *value)
{
    cl_int status = ot_layer.next.clSetKernelExecInfo(handle, name, bytes, value);
    if (status != CL_SUCCESS || name != CL_KERNEL_EXEC_INFO_SVM_PTRS)
        return status;
    ot_layer_lock();
    struct kernel *kernel = ot_handles_find(&kernels, handle);
    if (kernel)
        drop_parameters(kernel, kernel->argument_count);
    for (size_t i = 0; kernel && value && i < bytes / sizeof(void *); i++) {
        struct parameter parameter = {.declared = MAY_BE_WRITTEN,
                                      .use.argument = kernel->indirect_argument};
        if (ARRAY_PUSH(kernel->parameters, parameter))
            bind_parameter(&kernel->parameters.items[kernel->parameters.count - 1],
                           ot_svm_find(((void *const *)value)[i]));
    }
    ot_layer_unlock();
    return status;
}

/* False for an empty grid, which only carries order, and for one that no driver accepts. */
static bool read_shape(struct launch_shape *shape, cl_uint rank, const size_t *offsets,
                       const size_t *sizes, const size_t *group)
{
    *shape = (struct launch_shape){.rank = rank};
    for (cl_uint d = 0; sizes && d < rank && d < 3; d++) {
        if (sizes[d] == 0)
            return false;
        shape->offsets[d] = offsets ? (int64_t)offsets[d] : 0;
        shape->sizes[d] = (int64_t)sizes[d];
        shape->group[d] = group ? (int64_t)group[d] : 0;
    }
    return sizes && rank >= 1 && rank <= 3;
}

/* The launch's bytes are found first, as that may take long, and may drop the lock. */
static void begin_launch(struct enqueue *call, enum call kind, call_site site, struct launch launch,
                         cl_kernel handle, cl_event *event)
{
    struct launch_bytes bytes = {0};
    ot_layer_lock();
    launch.kernel = ot_layer.has_stopped ? NULL : ot_handles_find(&kernels, handle);
    if (launch.kernel)
        ot_find_launch_bytes(&launch, &bytes);
    ot_layer_unlock();
    ot_enqueue_begin(call, kind, site, launch.queue, launch.wait_count, launch.waits, event);
    if (launch.kernel && call->command && launch.kernel->indirect_argument)
        call->command->kernel = ot_kernel_argument(launch.kernel->indirect_argument)->kernel;
    if (launch.kernel)
        ot_use_launch_bytes(call, launch.kernel, &bytes);
    ot_enqueue_ready(call, CL_FALSE);
}

static void use_objects(struct enqueue *call, cl_uint count, const cl_mem *objects)
{
    ot_layer_doubt("runs host code with clEnqueueNativeKernel");
    for (cl_uint i = 0; objects && i < count; i++) {
        struct parameter parameter = {.declared = UNTOLD};
        bind_parameter(&parameter, ot_handles_find(&ot_objects, objects[i]));
        ot_enqueue_use(call, &parameter.use);
        ot_storage_drop(parameter.use.storage);
    }
}

static cl_int CL_API_CALL launch(cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                                 const size_t *offsets, const size_t *sizes, const size_t *group,
                                 cl_uint count, const cl_event *waits, cl_event *event)
{
    PAUSE_GUARD;
    struct enqueue call;
    struct launch request = {.queue = queue, .wait_count = count, .waits = waits};
    call_site site = PROGRAM_SITE;
    if (rank <= 3 && ot_has_guards()) {
        const size_t *const arrays[] = {offsets, sizes, group};
        ot_layer_lock();
        for (size_t i = 0; i < COUNT_OF(arrays); i++)
            ot_host_load(arrays[i], rank * sizeof(size_t), site);
        ot_layer_unlock();
    }
    bool has_work = read_shape(&request.shape, rank, offsets, sizes, group);
    begin_launch(&call, CALL_KERNEL, site, request, has_work ? kernel : NULL, event);
    return ot_enqueue_end(&call,
                          ot_layer.next.clEnqueueNDRangeKernel(queue, kernel, rank, offsets, sizes,
                                                               group, WAITS_AND_EVENT(call)));
}

static cl_int CL_API_CALL task(cl_command_queue queue, cl_kernel kernel, cl_uint count,
                               const cl_event *waits, cl_event *event)
{
    PAUSE_GUARD;
    struct enqueue call;
    struct launch request = {queue, NULL, {.rank = 1, .sizes = {1}, .group = {1}}, count, waits};
    begin_launch(&call, CALL_TASK, PROGRAM_SITE, request, kernel, event);
    return ot_enqueue_end(&call, ot_layer.next.clEnqueueTask(queue, kernel, WAITS_AND_EVENT(call)));
}

static cl_int CL_API_CALL native_kernel(cl_command_queue queue, void(CL_CALLBACK *function)(void *),
                                        void *block, size_t bytes, cl_uint object_count,
                                        const cl_mem *objects, const void **places, cl_uint count,
                                        const cl_event *waits, cl_event *event)
{
    struct enqueue call;
    ot_enqueue_begin(&call, CALL_NATIVE_KERNEL, PROGRAM_SITE, queue, count, waits, event);
    use_objects(&call, object_count, objects);
    ot_enqueue_ready(&call, CL_FALSE);
    return ot_enqueue_end(&call, ot_layer.next.clEnqueueNativeKernel(queue, function, block, bytes,
                                                                     object_count, objects, places,
                                                                     WAITS_AND_EVENT(call)));
}

void ot_hook_kernels(cl_icd_dispatch *table)
{
    ot_hook_programs(table);
    table->clCreateKernel = create_kernel;
    table->clCreateKernelsInProgram = create_kernels;
    table->clCloneKernel = clone_kernel;
    table->clRetainKernel = retain_kernel;
    table->clReleaseKernel = release_kernel;
    table->clSetKernelArg = set_argument;
    table->clSetKernelArgSVMPointer = set_svm_argument;
    table->clSetKernelExecInfo = set_exec_info;
    table->clEnqueueNDRangeKernel = launch;
    table->clEnqueueTask = task;
    table->clEnqueueNativeKernel = native_kernel;
}
