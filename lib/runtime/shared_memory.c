#include "runtime/shared_memory.h"

#include "core/arithmetic.h"
#include "core/hash_table.h"
#include "runtime/bridge.h"
#include "runtime/drain.h"
#include "runtime/flow.h"

#include <search.h>

/* Kernels want a buffer's start aligned, so wrapped host memory starts a little early. */
enum { HOST_ALIGNMENT = 128 };
enum { MAX_PARKED_UNPOLLED = 64 };

/* A handle that is no address counts as one byte there. */
struct range {
    const struct backend *space; /* null for the host's */
    uintptr_t start;
    size_t bytes;
};

/* The program's allocation is parked when its last tensor is freed: we let go of it, but keep its
 * history until that work has finished, in case it is wrapped again for another stream. */
struct allocation {
    struct range range;
    uintptr_t base; /* the address of the root's first byte; 0 if it has none */
    struct storage *root;
    struct alias *aliases;
    struct allocation *prev, *next; /* while it is parked */
};

/* A storage that tensors are views of. */
struct alias {
    struct allocation *allocation;
    struct storage *storage;
    optrace_dtype dtype;
    int64_t first, end; /* spans the bytes that its tensors were made of */
    ARRAY(struct memory_owner) owners;
    struct alias *prev, *next;
    atomic_uint forbidden; /* the uses that the flags of all those tensors forbid */
};

/* The lock guards the allocations and their aliases. It is taken before any queue or storage. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *allocations;         /* a tree; no two ranges overlap */
static struct allocation *parked; /* the oldest come first */
static unsigned parked_count;

static int compare_ranges(const void *left, const void *right)
{
    const struct range *a = left, *b = right;
    if (a->space != b->space)
        return (uintptr_t)a->space < (uintptr_t)b->space ? -1 : 1;
    return (a->start >= b->start + b->bytes) - (b->start >= a->start + a->bytes);
}

static struct allocation *find_overlap(const struct range *range)
{
    struct allocation *const *found = tfind(range, &allocations, compare_ranges);
    return found ? *found : NULL;
}

static bool contains(const struct range *outer, const struct range *inner)
{
    return outer->start <= inner->start &&
           inner->start + inner->bytes <= outer->start + outer->bytes;
}

static bool is_foreign(const struct allocation *allocation)
{
    return allocation->root->block->kind == BLOCK_FOREIGN;
}

static struct allocation *add_allocation(struct range range, uintptr_t base, struct storage *root)
{
    struct allocation *allocation = ot_alloc(sizeof *allocation);
    if (!allocation)
        return NULL;
    *allocation = (struct allocation){.range = range, .base = base, .root = root};
    if (tsearch(allocation, &allocations, compare_ranges))
        return allocation;
    ot_free(allocation);
    ot_fail(FAIL_HOST_MEMORY, "there is no room to note a buffer");
    return NULL;
}

static void unpark(struct allocation *allocation)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a lone head is its own prev */
    DL_DELETE(parked, allocation);
    parked_count--;
}

/* Gives the root. If that is foreign, the caller gets the allocation's reference. */
static struct storage *remove_allocation(struct allocation *allocation)
{
    struct storage *root = allocation->root;
    tdelete(allocation, &allocations, compare_ranges);
    ot_free(allocation);
    return root;
}

static bool hold_memory(struct allocation *allocation, void *whole)
{
    struct runtime *runtime = allocation->root->runtime;
    struct block *block = allocation->root->block;
    if (allocation->range.space)
        return (block->buffer = runtime->backend->buffer_wrap(runtime->device, whole));
    if (!runtime->backend->host_wrap(runtime->device, (size_t)block->bytes, &block->host))
        return false;
    block->buffer = block->host.buffer;
    return true;
}

static void let_memory_go(const struct storage *root)
{
    struct runtime *runtime = root->runtime;
    struct block *block = root->block;
    if (block->host.address)
        runtime->backend->host_release(runtime->device, &block->host);
    else if (block->buffer)
        runtime->backend->buffer_unwrap(runtime->device, block->buffer);
    block->buffer = block->host.buffer = NULL;
}

/* The program may order its next use in ways that we cannot see, so that gets a wait and no report.
 */
static void park(struct allocation *allocation)
{
    let_memory_go(allocation->root);
    ot_history_mute(allocation->root->history);
    ot_forget_taints(allocation->root);
    DL_APPEND(parked, allocation);
    parked_count++;
    while (parked && ot_block_is_idle(parked->root->block, parked_count > MAX_PARKED_UNPOLLED)) {
        struct allocation *oldest = parked;
        unpark(oldest);
        ot_storage_release(remove_allocation(oldest));
    }
}

/* Gives a live allocation that overlaps the range, or null. Parked ones there are of memory that
 * has since been laid out anew, so their work is awaited, with the lock dropped. */
static struct allocation *clear_range(const struct range *range)
{
    struct allocation *found;
    while ((found = find_overlap(range)) && !found->aliases) {
        unpark(found);
        struct storage *root = remove_allocation(found);
        pthread_mutex_unlock(&lock);
        ot_block_await(root->block);
        ot_storage_release(root);
        pthread_mutex_lock(&lock);
    }
    return found;
}

/* What a request asks for, and the allocation that it would add. */
struct site {
    struct range part, whole;
    uintptr_t base;
    size_t bytes;
};

static struct site site_of(const struct wrap_request *request)
{
    const struct backend *backend = request->runtime->backend;
    const struct native_object *object = request->object;
    if (!object) {
        struct range range = {NULL, (uintptr_t)request->host + request->offset, request->span};
        size_t slack = range.start % HOST_ALIGNMENT;
        return (struct site){range, range, range.start - slack, slack + range.bytes};
    }
    uintptr_t start = (uintptr_t)object->whole;
    if (!backend->buffers_are_addresses)
        return (struct site){{backend, start, 1}, {backend, start, 1}, 0, object->whole_bytes};
    return (struct site){{backend, start + object->offset + request->offset, request->span},
                         {backend, start, object->whole_bytes},
                         start,
                         object->whole_bytes};
}

static struct allocation *add_foreign(const struct wrap_request *request, const struct site *site)
{
    struct block *block = ot_alloc_zeroed(1, sizeof *block);
    struct storage *root =
        block ? ot_storage_new(request->runtime, (int64_t)site->bytes, STORAGE_READY, 1) : NULL;
    if (!root) {
        ot_free(block);
        return NULL;
    }
    block->kind = BLOCK_FOREIGN;
    block->bytes = root->bytes;
    if (!request->object)
        block->host.address =
            (unsigned char *)request->host + request->offset - (site->whole.start - site->base);
    root->block = block;
    struct allocation *allocation = add_allocation(site->whole, site->base, root);
    if (!allocation)
        ot_storage_release(root);
    return allocation;
}

static bool is_parked_for(const struct allocation *allocation, const struct wrap_request *request,
                          const struct site *site)
{
    return allocation && !allocation->aliases && allocation->root->runtime == request->runtime &&
           allocation->range.start == site->whole.start &&
           allocation->root->bytes == (int64_t)site->bytes;
}

/* If it has no alias yet, the caller adds one or parks it. */
static struct allocation *allocation_for(const struct wrap_request *request)
{
    struct site site = site_of(request);
    struct allocation *found = find_overlap(&site.part);
    if (found && found->aliases && contains(&found->range, &site.part))
        return found;
    if (is_parked_for(found, request, &site)) {
        unpark(found);
    } else if ((found = clear_range(&site.whole))) {
        if (contains(&found->range, &site.part))
            return found;
        ot_fail_with_hint(FAIL_ARGUMENT, "wrap all of it first, or take views of one tensor",
                          "the memory overlaps that of another tensor, and reaches beyond it");
        return NULL;
    } else if (!(found = add_foreign(request, &site))) {
        return NULL;
    }
    if (!hold_memory(found, request->object ? request->object->whole : NULL)) {
        park(found);
        return NULL;
    }
    if (!found->root->block->buffer)
        ot_blocks_have_limits = true;
    return found;
}

static struct alias *add_alias(struct allocation *allocation, struct storage *storage,
                               optrace_dtype dtype, int64_t first, int64_t end)
{
    struct alias *alias = ot_alloc(sizeof *alias);
    if (!alias)
        return NULL;
    *alias = (struct alias){allocation, storage, dtype, first, end, {0}, NULL, NULL, 0};
    if (allocation->aliases) {
        allocation->root->block->has_several_storages = true;
        ot_blocks_have_limits = true;
    }
    DL_APPEND(allocation->aliases, alias);
    storage->alias = alias;
    return alias;
}

/* The program's buffer serves every device of its context, and a tensor is on one of them. */
static struct runtime *device_for(const struct allocation *allocation,
                                  const struct wrap_request *request)
{
    return request->object && is_foreign(allocation) ? request->runtime : allocation->root->runtime;
}

static unsigned forbidden_by(const struct wrap_request *request)
{
    return request->object ? request->object->forbidden : 0;
}

unsigned ot_forbidden_uses(const struct storage *storage)
{
    return storage->alias ? storage->alias->forbidden : 0;
}

/* Tensors share a storage where they can, since only then are they ordered within one plan. But an
 * owner is kept waiting by none that it does not overlap, nor by a root, which it may hold. */
static struct alias *join_alias(const struct allocation *allocation,
                                const struct wrap_request *request, int64_t first, int64_t end)
{
    bool has_owner = request->owner.release;
    for (int must_overlap = 1; must_overlap >= has_owner; must_overlap--) {
        struct alias *alias;
        DL_FOREACH (allocation->aliases, alias) {
            bool suits = must_overlap
                             ? first < alias->end && alias->first < end
                             : !alias->owners.count && alias->forbidden == forbidden_by(request);
            if (suits && alias->dtype == request->dtype &&
                alias->storage->is_read_only == request->is_read_only &&
                alias->storage->runtime == device_for(allocation, request) &&
                !(has_owner && alias->storage == allocation->root) &&
                retain_unless_released(&alias->storage->references))
                return alias;
        }
    }
    return NULL;
}

static struct alias *new_alias(struct allocation *allocation, const struct wrap_request *request,
                               int64_t first, int64_t end)
{
    struct storage *root = allocation->root;
    if (!retain_unless_released(&root->references)) {
        ot_fail(FAIL_ARGUMENT, "the memory is of a tensor that has been freed");
        return NULL;
    }
    struct storage *storage =
        ot_storage_new(device_for(allocation, request), root->bytes, STORAGE_READY, 1);
    struct alias *alias =
        storage ? add_alias(allocation, storage, request->dtype, first, end) : NULL;
    if (alias) {
        alias->forbidden = forbidden_by(request);
        if (alias->forbidden)
            ot_blocks_have_limits = true;
        storage->root = root;
        storage->is_read_only = request->is_read_only;
        if (storage->is_read_only)
            ot_blocks_have_limits = true;
        storage->block = root->block;
        return alias;
    }
    if (storage)
        ot_storage_release(storage);
    root->references--; /* the allocation, or the tensor that the program took it from, has one */
    return NULL;
}

static struct alias *alias_for(struct allocation *allocation, const struct wrap_request *request,
                               int64_t *offset)
{
    int64_t first = (int64_t)(allocation->base ? site_of(request).part.start - allocation->base
                                               : request->object->offset + request->offset);
    int64_t end = first + (int64_t)request->span;
    if (first % dtype_bytes(request->dtype)) {
        ot_fail(FAIL_ARGUMENT, "the memory is not aligned to the %d bytes of %s",
                (int)dtype_bytes(request->dtype), ot_dtype_name(request->dtype));
        return NULL;
    }
    if (end > allocation->root->bytes) {
        ot_fail(FAIL_BYTE_COUNT, "the tensor reaches past the one that the buffer belongs to");
        return NULL;
    }
    *offset = first / dtype_bytes(request->dtype);
    struct alias *alias = join_alias(allocation, request, first, end);
    if (!alias)
        return new_alias(allocation, request, first, end);
    alias->forbidden &= forbidden_by(request);
    alias->first = min_i64(alias->first, first);
    alias->end = max_i64(alias->end, end);
    return alias;
}

struct storage *ot_wrap_memory(const struct wrap_request *request, int64_t *offset)
{
    pthread_mutex_lock(&lock);
    struct allocation *allocation = allocation_for(request);
    struct alias *alias = allocation ? alias_for(allocation, request, offset) : NULL;
    if (allocation && !allocation->aliases)
        park(allocation);
    bool ok = alias && (!request->owner.release || ARRAY_PUSH(alias->owners, request->owner));
    pthread_mutex_unlock(&lock);
    if (alias && !ok)
        ot_storage_release(alias->storage);
    return ok ? alias->storage : NULL;
}

bool ot_share_storage(struct storage *storage, optrace_dtype dtype)
{
    if (storage->alias)
        return true;
    const struct backend *backend = storage->runtime->backend;
    const struct block *block = storage->block;
    struct range range = {NULL, (uintptr_t)block->host.address, (size_t)storage->bytes};
    if (!block->host.address) {
        range.space = backend;
        range.start = (uintptr_t)backend->native_buffer(block->buffer, &(size_t){0});
    }
    bool is_address = !range.space || backend->buffers_are_addresses;
    range.bytes = is_address ? range.bytes : 1;
    pthread_mutex_lock(&lock);
    /* What is there already is this storage, or memory that was freed under its tensors. */
    bool ok = clear_range(&range);
    struct allocation *allocation =
        ok ? NULL : add_allocation(range, is_address ? range.start : 0, storage);
    if (allocation && !(ok = add_alias(allocation, storage, dtype, 0, storage->bytes)))
        remove_allocation(allocation);
    pthread_mutex_unlock(&lock);
    return ok;
}

static void tell_owners(void *argument, size_t unused)
{
    (void)unused;
    struct alias *alias = argument;
    for (uint32_t i = 0; i < alias->owners.count; i++)
        alias->owners.items[i].release(alias->owners.items[i].argument);
    ARRAY_RELEASE(alias->owners);
    ot_free(alias);
}

/* Other storages on the root may add uses meanwhile, so each is copied out under the latch. */
static void tell_owners_after_uses(struct alias *alias, struct storage *root)
{
    struct crossing *room = NULL;
    for (uint32_t i = 0; alias->owners.count && i < ot_queue_count; i++) {
        struct queue *queue = ot_queues[i];
        uint64_t tick = 0;
        latch_take(&root->latch);
        for (uint32_t k = 0; k < root->block->uses.count; k++)
            if (root->block->uses.items[k].queue == queue)
                tick = root->block->uses.items[k].tick;
        latch_drop(&root->latch);
        if (ot_queue_has_finished(queue, tick, true))
            continue;
        room = room ? room : ot_crossing_new();
        if (!room || !ot_await_aside(queue))
            ot_drain_queue(queue);
    }
    if (room)
        ot_do_aside(room, tell_owners, alias);
    else
        tell_owners(alias, 0);
}

static void end_alias(struct storage *storage)
{
    struct alias *alias = storage->alias;
    struct allocation *allocation = alias->allocation;
    pthread_mutex_lock(&lock);
    DL_DELETE(allocation->aliases, alias);
    if (!allocation->aliases || !allocation->aliases->next)
        storage->block->has_several_storages = false;
    if (!allocation->aliases && is_foreign(allocation))
        park(allocation);
    else if (!allocation->aliases)
        remove_allocation(allocation);
    pthread_mutex_unlock(&lock);
    tell_owners_after_uses(alias, storage_root(storage));
}

void ot_shared_storage_destroy(struct storage *storage)
{
    ot_storage_end_uses(storage);
    end_alias(storage);
    if (storage->root) {
        storage->block = NULL; /* it is the root's */
        ot_storage_release(storage->root);
    }
    ot_storage_destroy(storage);
}
