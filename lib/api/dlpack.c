/* The functions of optrace_dlpack.h. They exist in every build. */
#include "api/shared.h"

#include "api/call.h"

#ifdef HAVE_DLPACK
#include <inttypes.h>
#include <optrace_dlpack.h>
#include <string.h>

static const uint8_t type_codes[DTYPE_COUNT] = DTYPE_DLPACK_CODES;

/* The version of DLPack that has all that we use. */
enum { MAJOR_VERSION = 1, MINOR_VERSION = 0 };

struct loan {
    union {
        DLManagedTensor plain;
        struct DLManagedTensorVersioned versioned;
    };
    struct storage *storage;
    optrace_dtype dtype;
    struct geometry geometry;
};

static void end_loan(struct loan *loan)
{
    if (!ot_is_forked) /* a framework's garbage collector runs in its worker processes too */
        ot_storage_release(loan->storage);
    ot_free(loan);
}

static void end_plain_loan(DLManagedTensor *managed)
{
    end_loan(managed->manager_ctx);
}

static void end_versioned_loan(struct DLManagedTensorVersioned *managed)
{
    end_loan(managed->manager_ctx);
}

static DLDataType type_of(optrace_dtype dtype)
{
    return (DLDataType){type_codes[dtype], (uint8_t)(8 * dtype_bytes(dtype)), 1};
}

static struct loan *begin_loan(struct context *context, struct tensor *t, bool writes,
                               DLTensor *lent)
{
    struct memory_name memory;
    struct loan *loan = ot_lend_tensor(context, t, writes, &memory) ? ot_alloc(sizeof *loan) : NULL;
    if (!loan)
        return NULL;
    DLDevice device = {kDLCPU, 0};
    if (memory.backend)
        device = (DLDevice){strcmp(memory.backend, "cuda") == 0 ? kDLCUDA : kDLOpenCL,
                            t->storage->runtime->device->home.ordinal};
    *loan = (struct loan){
        .storage = storage_retain(t->storage), .dtype = t->dtype, .geometry = t->geometry};
    *lent = (DLTensor){.data = memory.handle,
                       .device = device,
                       .ndim = t->geometry.rank,
                       .dtype = type_of(t->dtype),
                       .shape = loan->geometry.shape,
                       .strides = loan->geometry.strides,
                       .byte_offset = memory.offset};
    return loan;
}

DLManagedTensor *ot_op_to_dlpack(struct context *context, struct tensor *t)
{
    DLTensor lent;
    struct loan *loan = ot_check_not_read_only(t) ? begin_loan(context, t, false, &lent) : NULL;
    if (!loan)
        return NULL;
    loan->plain =
        (DLManagedTensor){.dl_tensor = lent, .manager_ctx = loan, .deleter = end_plain_loan};
    return &loan->plain;
}

struct DLManagedTensorVersioned *ot_op_to_dlpack_versioned(struct context *context,
                                                           struct tensor *t, optrace_access access)
{
    DLTensor lent;
    bool writes = access == OPTRACE_ACCESS_WRITE;
    struct loan *loan = begin_loan(context, t, writes, &lent);
    if (!loan)
        return NULL;
    loan->versioned =
        (struct DLManagedTensorVersioned){.version = {MAJOR_VERSION, MINOR_VERSION},
                                          .manager_ctx = loan,
                                          .deleter = end_versioned_loan,
                                          .flags = writes ? 0 : DLPACK_FLAG_BITMASK_READ_ONLY,
                                          .dl_tensor = lent};
    return &loan->versioned;
}

static bool read_dtype(DLDataType given, optrace_dtype *dtype)
{
    for (int i = 0; i < DTYPE_COUNT; i++) {
        DLDataType known = type_of(*dtype = (optrace_dtype)i);
        if (known.code == given.code && known.bits == given.bits && known.lanes == given.lanes)
            return true;
    }
    return ot_fail_with_hint(FAIL_DTYPE, "convert it to " DTYPE_ANY_IN_WORDS " first",
                             "no dtype has DLPack's code %d, with %d bits and %d lanes", given.code,
                             given.bits, given.lanes);
}

static bool read_device(const DLTensor *given, struct memory_name *memory)
{
    *memory = (struct memory_name){.handle = given->data, .offset = (size_t)given->byte_offset};
    switch ((int)given->device.device_type) {
    case kDLCPU:
    case kDLCUDAHost:
        return true;
    case kDLCUDA:
    case kDLCUDAManaged:
        memory->backend = "cuda";
        return true;
    case kDLOpenCL:
        memory->backend = "opencl";
        return true;
    default:
        return ot_fail_with_hint(FAIL_ARGUMENT, "pass CUDA, OpenCL or host memory",
                                 "there is no back end for DLPack's device type %d",
                                 (int)given->device.device_type);
    }
}

/* An axis repeats one element or steps past all that lies within it. */
static bool check_strides(const struct geometry *geometry)
{
    static const char hint[] = "make the tensor contiguous first";
    int64_t reach = 0;
    for (int axis = 0; axis < geometry->rank; axis++) {
        int64_t steps = geometry->shape[axis] - 1, stride = geometry->strides[axis];
        if (stride < 0 || (steps && stride > (MAX_ELEMENTS - reach) / steps))
            return ot_fail_with_hint(FAIL_ARGUMENT, hint,
                                     "the stride of axis %d, %" PRId64 ", is negative or too large",
                                     axis, stride);
        reach += steps * stride;
    }
    int axis = ot_geometry_overlapping_axis(geometry, false);
    return axis < 0 || ot_fail_with_hint(FAIL_ARGUMENT, hint,
                                         "the steps of axis %d overlap those of another", axis);
}

static bool read_geometry(const DLTensor *given, struct geometry *geometry)
{
    if (!ot_check_list(given->ndim, given->shape, "shape") ||
        !ot_check_shape(given->ndim, given->shape))
        return false;
    ot_geometry_row_major(geometry, given->ndim, given->shape);
    if (!given->strides || !geometry_elements(geometry))
        return true;
    /* The stride of an axis of length 1 means nothing, and producers put anything there. */
    struct geometry stepping = *geometry;
    for (int axis = 0; axis < given->ndim; axis++) {
        stepping.strides[axis] = given->shape[axis] > 1 ? given->strides[axis] : 0;
        if (given->shape[axis] > 1)
            geometry->strides[axis] = given->strides[axis];
    }
    return check_strides(&stepping);
}

static void call_plain_deleter(void *managed)
{
    struct call_state outer = ot_begin_callback();
    ((DLManagedTensor *)managed)->deleter(managed);
    ot_call = outer;
}

static void call_versioned_deleter(void *managed)
{
    struct call_state outer = ot_begin_callback();
    ((struct DLManagedTensorVersioned *)managed)->deleter(managed);
    ot_call = outer;
}

static optrace_tensor take_back(struct context *context, struct loan *loan)
{
    struct tensor *tensor = ot_tensor_new_on(context, loan->storage, loan->dtype, &loan->geometry);
    if (tensor && context_is_real(context))
        end_loan(loan);
    return handle_of(tensor);
}

static optrace_tensor import(struct context *context, const DLTensor *given, bool is_read_only,
                             struct memory_owner owner)
{
    optrace_dtype dtype;
    struct memory_name memory;
    struct geometry geometry;
    if (!read_dtype(given->dtype, &dtype) || !read_device(given, &memory) ||
        !read_geometry(given, &geometry))
        return (optrace_tensor){0};
    memory.is_read_only = is_read_only;
    return handle_of(ot_wrap_tensor(context, memory, dtype, &geometry, owner));
}

optrace_tensor ot_op_from_dlpack(struct context *context, DLManagedTensor *managed)
{
    if (managed->deleter == end_plain_loan)
        return take_back(context, managed->manager_ctx);
    return import(context, &managed->dl_tensor, false,
                  (struct memory_owner){managed->deleter ? call_plain_deleter : NULL, managed});
}

optrace_tensor ot_op_from_dlpack_versioned(struct context *context,
                                           struct DLManagedTensorVersioned *managed)
{
    /* Another major version may have another layout, from the flags on. */
    if (managed->version.major != MAJOR_VERSION) {
        ot_fail_with_hint(FAIL_ARGUMENT, "ask the producer for version 1",
                          "the tensor is of DLPack %" PRIu32 ".%" PRIu32, managed->version.major,
                          managed->version.minor);
        return (optrace_tensor){0};
    }
    if (managed->deleter == end_versioned_loan)
        return take_back(context, managed->manager_ctx);
    return import(context, &managed->dl_tensor, managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY,
                  (struct memory_owner){managed->deleter ? call_versioned_deleter : NULL, managed});
}

#else

static void refuse(void)
{
    ot_fail_with_hint(FAIL_ARGUMENT, "build liboptrace with DLPack (Debian: libdlpack-dev)",
                      "this build has no DLPack");
}

DLManagedTensor *ot_op_to_dlpack(struct context *context, struct tensor *t)
{
    (void)context, (void)t;
    refuse();
    return NULL;
}

optrace_tensor ot_op_from_dlpack(struct context *context, DLManagedTensor *managed)
{
    (void)context, (void)managed;
    refuse();
    return (optrace_tensor){0};
}

struct DLManagedTensorVersioned *ot_op_to_dlpack_versioned(struct context *context,
                                                           struct tensor *t, optrace_access access)
{
    (void)context, (void)t, (void)access;
    refuse();
    return NULL;
}

optrace_tensor ot_op_from_dlpack_versioned(struct context *context,
                                           struct DLManagedTensorVersioned *managed)
{
    (void)context, (void)managed;
    refuse();
    return (optrace_tensor){0};
}

#endif
