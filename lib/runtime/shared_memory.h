/* Memory that the program knows by its driver's name or by its address: its own, and ours that it
 * has taken out. Each allocation has one root storage, which holds the block and the history, so
 * tensors that overlap race as views do. A graph gives a storage one dtype, and an owner wants its
 * part back early, so the tensors may be spread over several storages on that root. */
#ifndef OT_RUNTIME_SHARED_MEMORY_H
#define OT_RUNTIME_SHARED_MEMORY_H

#include "runtime/run.h"

/* It is told once the memory's tensors are freed and the work on them has finished. */
struct memory_owner {
    void (*release)(void *argument); /* null if there is no owner */
    void *argument;
};

struct wrap_request {
    struct runtime *runtime;
    const struct native_object *object; /* located; null for host memory */
    void *host;
    size_t offset, span; /* the bytes that the tensor reaches; there is at least one */
    optrace_dtype dtype;
    bool is_read_only;
    struct memory_owner owner; /* not told after a failure */
};

/* Gives a reference, and the tensor's offset in it in elements. */
struct storage *ot_wrap_memory(const struct wrap_request *request, int64_t *offset);
/* Makes a storage with a block known by that block's name, so that wrapping it finds it. */
bool ot_share_storage(struct storage *storage, optrace_dtype dtype);
/* A bit for each memory_use. */
unsigned ot_forbidden_uses(const struct storage *storage);

/* In block_limits.c. Set for good once any block has a limit on its use. */
extern atomic_bool ot_blocks_have_limits;
/* Fails if the flags of the buffer forbid the use. `user` names the call. */
bool ot_check_memory_use(const struct storage *storage, enum memory_use use, const char *user);
/* Fails if the plan does with a block what that does not allow. */
bool ot_check_block_limits(const struct plan *plan, const struct bindings *bindings);

#endif
