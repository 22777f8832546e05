/* Kernels: what their arguments are bound to, and whether a launch may write each. */
#include "objects.h"

#include "core/hash_table.h"
#include "core/index_map.h"

enum { NAME_BYTES = 256 };

/* What the kernel's source says of an argument. */
enum declared { NOT_MEMORY, ONLY_READ, ONLY_WRITTEN, MAY_BE_WRITTEN, UNTOLD };

struct parameter {
    enum declared declared;
    struct use use; /* it holds a reference to the storage, if there is one */
};

struct kernel {
    uint16_t indirect_argument;
    cl_uint argument_count;
    ARRAY(struct parameter) parameters; /* the arguments, then the indirect SVM pointers */
};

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
    while (kernel->parameters.count > kept)
        ot_storage_drop(kernel->parameters.items[--kernel->parameters.count].use.storage);
}

static void let_go(void *object)
{
    struct kernel *kernel = object;
    drop_parameters(kernel, 0);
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
    struct kernel *kernel = handle ? ot_alloc_zeroed(1, sizeof *kernel) : NULL;
    if (!kernel)
        return handle;
    char name[4 * NAME_BYTES] = "a kernel";
    cl_uint count = 0;
    ot_layer.next.clGetKernelInfo(handle, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
    ot_layer.next.clGetKernelInfo(handle, CL_KERNEL_NUM_ARGS, sizeof count, &count, NULL);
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

static cl_kernel CL_API_CALL clone_kernel(cl_kernel source, cl_int *status)
{
    cl_kernel handle = add_kernel(ot_layer.next.clCloneKernel(source, status));
    ot_layer_lock();
    const struct kernel *from = ot_handles_find(&kernels, source);
    struct kernel *to = ot_handles_find(&kernels, handle);
    if (from && to && ARRAY_RESERVE(to->parameters, from->parameters.count)) {
        to->parameters.count = from->parameters.count;
        for (uint32_t i = 0; i < from->parameters.count; i++) {
            to->parameters.items[i] = from->parameters.items[i];
            if (to->parameters.items[i].use.storage)
                to->parameters.items[i].use.storage->references++;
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
    return ot_layer.next.clReleaseKernel(kernel);
}

static void bind_parameter(struct parameter *parameter, const struct object *object)
{
    struct use *use = &parameter->use;
    ot_storage_drop(use->storage);
    use->storage = object ? object->storage : NULL;
    if (!object)
        return;
    use->storage->references++;
    use->region.offset = object->offset;
    use->region.run = object->bytes;
    use->writes = parameter->declared != ONLY_READ && !(object->flags & CL_MEM_READ_ONLY);
    use->assumption = parameter->declared == UNTOLD ? ASSUMES_UNTOLD : ASSUMES_WRITE;
    if (!use->writes || parameter->declared == ONLY_WRITTEN || (object->flags & CL_MEM_WRITE_ONLY))
        use->assumption = ASSUMES_BYTES;
}

static struct parameter *memory_parameter(cl_kernel handle, cl_uint index)
{
    struct kernel *kernel = ot_handles_find(&kernels, handle);
    if (!kernel || index >= kernel->argument_count ||
        kernel->parameters.items[index].declared == NOT_MEMORY)
        return NULL;
    return &kernel->parameters.items[index];
}

static cl_int CL_API_CALL set_argument(cl_kernel kernel, cl_uint index, size_t bytes,
                                       const void *value)
{
    cl_int status = ot_layer.next.clSetKernelArg(kernel, index, bytes, value);
    if (status != CL_SUCCESS || bytes != sizeof(cl_mem))
        return status;
    cl_mem object = NULL;
    if (value)
        memcpy(&object, value, sizeof(cl_mem));
    ot_layer_lock();
    struct parameter *parameter = memory_parameter(kernel, index);
    if (parameter)
        bind_parameter(parameter, ot_handles_find(&ot_objects, object));
    ot_layer_unlock();
    return status;
}

static cl_int CL_API_CALL set_svm_argument(cl_kernel kernel, cl_uint index, const void *pointer)
{
    cl_int status = ot_layer.next.clSetKernelArgSVMPointer(kernel, index, pointer);
    ot_layer_lock();
    struct parameter *parameter = status == CL_SUCCESS ? memory_parameter(kernel, index) : NULL;
    if (parameter)
        bind_parameter(parameter, ot_svm_find(pointer));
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
        struct parameter parameter = {MAY_BE_WRITTEN, {.argument = kernel->indirect_argument}};
        if (ARRAY_PUSH(kernel->parameters, parameter))
            bind_parameter(&kernel->parameters.items[kernel->parameters.count - 1],
                           ot_svm_find(((void *const *)value)[i]));
    }
    ot_layer_unlock();
    return status;
}

static void use_arguments(struct enqueue *call, cl_kernel handle)
{
    const struct kernel *kernel = ot_handles_find(&kernels, handle);
    if (!kernel || !call->command)
        return;
    if (kernel->indirect_argument)
        call->command->kernel = ot_kernel_argument(kernel->indirect_argument)->kernel;
    for (uint32_t i = 0; i < kernel->parameters.count; i++)
        ot_enqueue_use(call, &kernel->parameters.items[i].use);
}

/* An empty grid only carries order. */
static bool has_work(cl_uint rank, const size_t *sizes)
{
    for (cl_uint d = 0; sizes && d < rank && d < 3; d++)
        if (sizes[d] == 0)
            return false;
    return sizes != NULL;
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
    struct enqueue call;
    ot_enqueue_begin(&call, CALL_KERNEL, PROGRAM_SITE, queue, count, waits, event);
    if (has_work(rank, sizes))
        use_arguments(&call, kernel);
    ot_enqueue_ready(&call, CL_FALSE);
    return ot_enqueue_end(&call,
                          ot_layer.next.clEnqueueNDRangeKernel(queue, kernel, rank, offsets, sizes,
                                                               group, WAITS_AND_EVENT(call)));
}

static cl_int CL_API_CALL task(cl_command_queue queue, cl_kernel kernel, cl_uint count,
                               const cl_event *waits, cl_event *event)
{
    struct enqueue call;
    ot_enqueue_begin(&call, CALL_TASK, PROGRAM_SITE, queue, count, waits, event);
    use_arguments(&call, kernel);
    ot_enqueue_ready(&call, CL_FALSE);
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

typedef void CL_CALLBACK build_function(cl_program program, void *user);

/* Without this option a driver need not tell which arguments are const. */
static const char *with_argument_info(const char *options, struct text *longer)
{
    ot_text_printf(longer, "%s -cl-kernel-arg-info", options ? options : "");
    return longer->failed ? options : ot_text_string(longer);
}

static cl_int CL_API_CALL build(cl_program program, cl_uint count, const cl_device_id *devices,
                                const char *options, build_function *function, void *user)
{
    struct text longer = {0};
    cl_int status = ot_layer.next.clBuildProgram(
        program, count, devices, with_argument_info(options, &longer), function, user);
    ot_text_release(&longer);
    if (status == CL_INVALID_BUILD_OPTIONS)
        status = ot_layer.next.clBuildProgram(program, count, devices, options, function, user);
    return status;
}

static cl_int CL_API_CALL compile(cl_program program, cl_uint count, const cl_device_id *devices,
                                  const char *options, cl_uint header_count,
                                  const cl_program *headers, const char **header_names,
                                  build_function *function, void *user)
{
    struct text longer = {0};
    cl_int status = ot_layer.next.clCompileProgram(
        program, count, devices, with_argument_info(options, &longer), header_count, headers,
        header_names, function, user);
    ot_text_release(&longer);
    return status;
}

void ot_hook_kernels(cl_icd_dispatch *table)
{
    table->clBuildProgram = build;
    table->clCompileProgram = compile;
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
