/* Samples for the ops that share a driver's objects, host memory and DLPack tensors.
 * Only null stands for a bad driver's object: no one can tell a wild pointer from a good one. */
#include "faults/samples.h"

#include "conformance/support.h"
#include "op_impl.h"

#include <string.h>

static struct {
    optrace_scope arena;
    const void *context, *stream, *event, *memory;
} native;

static _Alignas(4096) float host[4 * 4];

void start_native_samples(void)
{
    native.arena = optrace_enter_arena();
    optrace_stream stream = optrace_new_stream();
    optrace_event event = optrace_new_event();
    optrace_tensor t = vector(0);
    optrace_record_event(event, stream);
    bool is_cuda = is_on_cuda();
    native.context = is_cuda ? (void *)optrace_cuda_context() : optrace_opencl_context();
    native.stream = is_cuda ? (void *)optrace_cuda_stream(stream) : optrace_opencl_queue(stream);
    native.event = is_cuda ? (void *)optrace_cuda_event(event) : optrace_opencl_event(event);
    native.memory = is_cuda ? optrace_cuda_pointer(t, OPTRACE_ACCESS_READ)
                            : optrace_opencl_buffer(t, OPTRACE_ACCESS_READ, NULL);
}

void stop_native_samples(void)
{
    optrace_exit(native.arena);
}

bool is_for_this_back_end(const char *op)
{
    const char *other = is_on_cuda() ? "opencl_" : "cuda_";
    return strncmp(op, other, strlen(other)) != 0;
}

#ifdef HAVE_DLPACK
#include <optrace_dlpack.h>

static DLTensor *add_dlpack(bool is_versioned, enum verdict verdict, const char *name)
{
    static DLManagedTensor plain[MAX_ARGUMENT_SAMPLES];
    static struct DLManagedTensorVersioned versioned[MAX_ARGUMENT_SAMPLES];
    static int64_t shape[] = {4, 4};
    static int count;
    int at = count++ % MAX_ARGUMENT_SAMPLES;
    versioned[at].version.major = 1;
    plain[at].dl_tensor = versioned[at].dl_tensor = (DLTensor){
        .data = host, .device = {kDLCPU, 0}, .ndim = 2, .dtype = {kDLFloat, 32, 1}, .shape = shape};
    ADD(verdict, name, NULL, {.pointer = is_versioned ? (void *)&versioned[at] : &plain[at]});
    return is_versioned ? &versioned[at].dl_tensor : &plain[at].dl_tensor;
}

static void add_dlpacks(bool versioned)
{
    static int64_t negative[] = {-4, 4}, wrapping[] = {INT64_C(1) << 32, INT64_C(1) << 32},
                   largest[] = {INT64_MAX, INT64_MAX}, smallest[] = {INT64_MIN, 1};
    add_dlpack(versioned, GOOD, "a good one");
    add_dlpack(versioned, BAD_IF_REAL, "no data")->data = NULL;
    add_dlpack(versioned, BAD_IF_REAL, "an unknown device")->device.device_type = kDLMetal;
    add_dlpack(versioned, BAD, "a negative rank")->ndim = -1;
    add_dlpack(versioned, BAD, "nine axes")->ndim = 9;
    add_dlpack(versioned, BAD, "an unknown dtype")->dtype.bits = 7;
    add_dlpack(versioned, BAD, "vectors")->dtype.lanes = 4;
    add_dlpack(versioned, BAD, "no shape")->shape = NULL;
    add_dlpack(versioned, BAD, "a negative size")->shape = negative;
    add_dlpack(versioned, BAD, "sizes whose product wraps to 0")->shape = wrapping;
    add_dlpack(versioned, BAD, "the largest strides")->strides = largest;
    add_dlpack(versioned, BAD, "the smallest stride")->strides = smallest;
    add_dlpack(versioned, BAD_IF_REAL, "the largest offset")->byte_offset = UINT64_MAX - 3;
}

void delete_dlpack(const void *managed, bool is_versioned)
{
    if (managed && is_versioned)
        ((const struct DLManagedTensorVersioned *)managed)->deleter((void *)managed);
    else if (managed)
        ((const DLManagedTensor *)managed)->deleter((void *)managed);
}
#else
static void add_dlpacks(bool versioned)
{
    (void)versioned;
}

void delete_dlpack(const void *managed, bool is_versioned)
{
    (void)managed, (void)is_versioned;
}
#endif

bool add_native_samples(const char *op, const struct parameter *parameter)
{
    static size_t offset;
    enum verdict of_null = BAD_IF_REAL;
    switch (parameter->type) {
    case TYPE_CUCONTEXT:
    case TYPE_CL_CONTEXT:
        of_null = parameter->type == TYPE_CUCONTEXT ? ODD : of_null;
        ADD_GOOD({.pointer = native.context});
        break;
    case TYPE_CUSTREAM:
    case TYPE_CL_COMMAND_QUEUE:
        of_null = parameter->type == TYPE_CUSTREAM ? ODD : of_null;
        ADD_GOOD({.pointer = native.stream});
        break;
    case TYPE_CUEVENT:
    case TYPE_CL_EVENT:
        ADD_GOOD({.pointer = native.event});
        break;
    case TYPE_CL_MEM:
    case TYPE_ADDRESS:
        ADD_GOOD({.pointer = strcmp(op, "wrap_host") == 0 ? host : native.memory});
        break;
    case TYPE_DLPACK:
    case TYPE_DLPACK_VERSIONED:
        add_dlpacks(parameter->type == TYPE_DLPACK_VERSIONED);
        break;
    case TYPE_OFFSET_OUT:
        of_null = ODD;
        ADD_GOOD({.pointer = &offset});
        break;
    case TYPE_CL_DEVICE_ID:
        of_null = GOOD;
        break;
    case TYPE_ACCESS:
        add_choices(OPTRACE_ACCESS_READ, OPTRACE_ACCESS_WRITE);
        return true;
    case TYPE_TENSOR:
        if (strcmp(op, "host_data") == 0 || strcmp(op, "copy") == 0)
            ADD_GOOD({.id = optrace_empty_host(OPTRACE_F32, SHAPE(4, 4)).id});
        return false;
    default:
        return false;
    }
    ADD(of_null, "null", "bad_argument", {.pointer = NULL});
    return true;
}
