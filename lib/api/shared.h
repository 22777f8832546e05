/* Tensors whose memory the program reaches too: wrapped ones, lent ones, and those on the host. */
#ifndef OT_API_SHARED_H
#define OT_API_SHARED_H

#include "runtime/lone_access.h"
#include "runtime/shared_memory.h"
#include "trace/context.h"

static inline bool context_is_real(const struct context *context)
{
    return context->ambient.handler->has_device;
}

/* Fails in a fake scope. */
bool ot_check_real(const struct context *context);
/* Completes an object of the back end of that name, and gives its device. */
struct runtime *ot_locate(struct context *context, const char *backend,
                          struct native_object *object);
/* A dump cannot hold the program's objects, so there a wrapped one is a new one.
 * `op` is OP_EMPTY, or takes no arguments. */
void ot_dump_as_new(struct context *context, enum op op, uint64_t handle);

/* Memory of a back end, by its name, or with none the host's. */
struct memory_name {
    const char *backend;
    void *handle;
    size_t offset;
    bool is_read_only; /* its owner lets nobody write it */
};

/* Fails for a tensor of read-only memory. */
bool ot_check_not_read_only(const struct tensor *t);

/* The geometry has been checked, and its offset is 0. The owner may be zeroed. */
struct tensor *ot_wrap_tensor(struct context *context, struct memory_name memory,
                              optrace_dtype dtype, const struct geometry *geometry,
                              struct memory_owner owner);
optrace_tensor ot_wrap_row_major(struct context *context, struct memory_name memory,
                                 optrace_dtype dtype, int rank, const int64_t *shape);
/* Makes the view ready for the program's own work on the current stream, and gives its name.
 * The handle is null if it has no elements. */
bool ot_lend_tensor(struct context *context, struct tensor *t, bool writes,
                    struct memory_name *memory);

/* The call's access to a view, on the current stream. */
struct lone_access ot_access_to(const struct context *context, const struct tensor *t, bool writes);

/* In host_memory.c. Makes a host tensor with elements ready for the host, and gives its address.
 * With `follows_stream`, the host's use is an op of the current stream. */
unsigned char *ot_lend_host_tensor(struct context *context, const struct tensor *t, bool writes,
                                   bool follows_stream);
/* Both take host tensors with elements. */
void ot_write_on_host(struct context *context, const struct tensor *dst, const void *packed);
void ot_read_on_host(struct context *context, const struct tensor *src, void *packed);
/* Reads a strided view of the device's memory, with elements, and needs no kernel for it. */
void ot_read_and_pack(struct context *context, const struct tensor *src, void *packed);
/* These give false, having done nothing, where the plain way is as good. */
bool ot_copy_by_transfer(struct context *context, struct tensor *dst, struct tensor *src);
bool ot_write_by_host_tensor(struct context *context, struct tensor *dst, const void *host,
                             size_t bytes);

#endif
