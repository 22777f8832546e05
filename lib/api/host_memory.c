/* Host tensors: making them, the host's own use of them, and transfers. */
#include "api/shared.h"

#include "api/call.h"
#include "api/launch.h"
#include "callback/host_call.h"
#include "runtime/host_pool.h"
#include "runtime/read.h"
#include "runtime/synchronize.h"

#include <string.h>

/* A smaller write gains too little from a host tensor, and a larger one would pin too much. */
enum { FEWEST_STAGED_BYTES = 256 << 10, MAX_STAGED_BYTES = 64 << 20 };

static struct tensor *new_host_tensor(struct context *context, optrace_dtype dtype, int rank,
                                      const int64_t *shape)
{
    struct geometry geometry;
    ot_geometry_row_major(&geometry, rank, shape);
    int64_t bytes = geometry_elements(&geometry) * dtype_bytes(dtype);
    if (!context_is_real(context) || !bytes) {
        struct tensor *tensor = ot_tensor_new(context, dtype, rank, shape);
        if (tensor)
            tensor->storage->is_empty_on_host = !bytes;
        return tensor;
    }
    struct runtime *runtime = current_runtime(context);
    struct storage *storage = runtime_ready(runtime) ? ot_host_storage_new(runtime, bytes) : NULL;
    if (!storage)
        return NULL;
    storage->made = context->origin;
    compact_shape_set(&storage->shape, dtype, rank, shape);
    struct tensor *tensor = ot_tensor_new_on(context, storage, dtype, &geometry);
    ot_storage_release(storage);
    return tensor;
}

optrace_tensor ot_op_empty_host(struct context *context, optrace_dtype dtype, int rank,
                                const int64_t *shape)
{
    return handle_of(ot_check_shape(rank, shape) ? new_host_tensor(context, dtype, rank, shape)
                                                 : NULL);
}

unsigned char *ot_lend_host_tensor(struct context *context, const struct tensor *t, bool writes,
                                   bool follows_stream)
{
    struct lone_access access = ot_access_to(context, t, writes);
    if (!follows_stream)
        access.stream = NULL;
    /* A transfer runs on the current stream of its other side's device, which may be any. */
    struct stream *followed[MAX_DEVICES + 1];
    uint32_t count = 0;
    for (struct runtime *runtime; follows_stream && (runtime = ot_runtime_at(count));)
        followed[count++] = ot_current_stream_on(context, runtime);
    followed[count] = NULL;
    return ot_lend_to_host(&access, followed)
               ? t->storage->block->host.address + t->geometry.offset * dtype_bytes(t->dtype)
               : NULL;
}

void *ot_op_host_data(struct context *context, struct tensor *t, optrace_access access)
{
    struct memory_name memory = {0};
    if (context_is_real(context) && t->storage && t->storage->state != STORAGE_FAKE &&
        !storage_is_host(t->storage) && !tensor_is_empty(t))
        ot_fail_with_hint(FAIL_HOST_TENSOR, "copy it to a tensor from optrace_empty_host",
                          "'t' is no host tensor");
    else
        ot_lend_tensor(context, t, access == OPTRACE_ACCESS_WRITE, &memory);
    return memory.handle;
}

/* Copies the view's elements from or to their row-major order, a run at a time. */
static void repack(const struct tensor *t, unsigned char *view, unsigned char *packed, bool unpacks)
{
    const struct geometry *geometry = &t->geometry;
    int64_t element_bytes = dtype_bytes(t->dtype), run = 1;
    int outer = geometry->rank;
    while (outer && (geometry->strides[outer - 1] == run || geometry->shape[outer - 1] == 1))
        run *= geometry->shape[--outer];
    size_t run_bytes = (size_t)(run * element_bytes);
    for (int64_t i = 0, runs = geometry_elements(geometry) / run; i < runs; i++) {
        int64_t offset = 0, rest = i;
        for (int axis = outer; axis-- > 0; rest /= geometry->shape[axis])
            offset += rest % geometry->shape[axis] * geometry->strides[axis];
        unsigned char *there = view + offset * element_bytes,
                      *here = packed + (size_t)i * run_bytes;
        memmove(unpacks ? there : here, unpacks ? here : there, run_bytes);
    }
}

void ot_read_and_pack(struct context *context, const struct tensor *src, void *packed)
{
    struct lone_access request = ot_access_to(context, src, false);
    unsigned char *span =
        ot_alloc((size_t)(region_last(&request.region) + 1 - request.region.offset));
    if (span && ot_read_storage(&request, span))
        repack(src, span, packed, false);
    ot_free(span);
}

void ot_write_on_host(struct context *context, const struct tensor *dst, const void *packed)
{
    unsigned char *view =
        ot_reach_device(context) ? ot_lend_host_tensor(context, dst, true, true) : NULL;
    if (view)
        repack(dst, view, (unsigned char *)packed, true);
}

void ot_read_on_host(struct context *context, const struct tensor *src, void *packed)
{
    unsigned char *view = ot_reach_device(context) && ot_await_stream(context->ambient.stream, true)
                              ? ot_lend_host_tensor(context, src, false, true)
                              : NULL;
    if (view)
        repack(src, view, packed, false);
}

optrace_kernel ot_op_define_host_function(const char *signature, optrace_launch_callback *callback,
                                          void *user)
{
    optrace_kernel handle = ot_define_call(signature, ot_run_host_function, callback, user);
    struct user_kernel *kernel = handle.id ? handle_slot_at(handle.id)->object : NULL;
    if (kernel)
        kernel->host_use = HOST_USE_ONLY;
    return handle;
}

static struct user_kernel *transfer_kernel(void)
{
    static struct user_kernel *_Atomic made;
    struct user_kernel *none = NULL;
    struct user_kernel *kernel = made ? NULL : ot_kernel_new("copy(out dst, in src) deterministic");
    if (kernel) {
        kernel->run = ot_run_host_transfer;
        kernel->host_use = HOST_USE_TRANSFER;
        if (!atomic_compare_exchange_strong(&made, &none, kernel))
            ot_callee_release(&kernel->callee);
    }
    return made;
}

static void take_transfer(struct context *context, struct tensor *dst, struct tensor *src)
{
    struct user_kernel *kernel = transfer_kernel();
    if (kernel)
        ot_launch(context, kernel, 0, NULL, (struct tensor *[]){dst, src});
}

static bool is_laid_out_as(const struct tensor *t, const struct tensor *host)
{
    return t->dtype == host->dtype && ot_geometry_is_row_major(&t->geometry) &&
           geometry_elements(&t->geometry) == geometry_elements(&host->geometry);
}

/* Where the device shares the host's memory, the copy is an op like any other, and can fuse away.
 */
bool ot_copy_by_transfer(struct context *context, struct tensor *dst, struct tensor *src)
{
    if (!src->storage || storage_is_host(dst->storage) == storage_is_host(src->storage) ||
        tensor_is_empty(dst))
        return false;
    bool is_upload = storage_is_host(src->storage);
    struct tensor *host = is_upload ? src : dst, *other = is_upload ? dst : src;
    struct runtime *runtime = other->storage->runtime;
    if (!ot_geometry_is_row_major(&host->geometry) ||
        (host->storage->runtime == runtime && runtime->device->shares_host_memory))
        return false;
    if (!ot_move_call(context, runtime))
        return true;
    if (is_laid_out_as(other, host)) {
        take_transfer(context, dst, src);
        return true;
    }
    struct tensor *between =
        is_upload ? ot_tensor_new(context, host->dtype, host->geometry.rank, host->geometry.shape)
                  : ot_converted(context, src, host->dtype, &host->geometry);
    if (between)
        take_transfer(context, is_upload ? between : dst, is_upload ? src : between);
    if (between && is_upload && !ot_failed())
        ot_op_copy(context, dst, between);
    ot_tensor_free(between);
    return true;
}

/* A trace must copy the data at once. If it copies it to a host tensor, a GPU fetches it from
 * there, and a CPU's kernels read it there in place of a tensor that the trace has made. */
bool ot_write_by_host_tensor(struct context *context, struct tensor *dst, const void *host,
                             size_t bytes)
{
    const struct handler *handler = context->ambient.handler;
    if (bytes < FEWEST_STAGED_BYTES || bytes > MAX_STAGED_BYTES || handler->runs_each_call ||
        !handler->has_device || !ot_check_storage(&context->recorder, dst->storage))
        return ot_failed();
    if (dst->storage->runtime->device->shares_host_memory && dst->storage->state != STORAGE_PENDING)
        return false;
    struct tensor *staged =
        new_host_tensor(context, dst->dtype, dst->geometry.rank, dst->geometry.shape);
    if (!staged) {
        if (ot_call.status == OPTRACE_ERROR_MEMORY)
            ot_clear_error();
        return ot_failed();
    }
    memcpy(staged->storage->block->host.address, host, bytes);
    ot_op_copy(context, dst, staged);
    ot_tensor_free(staged);
    return true;
}
