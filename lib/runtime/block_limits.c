/* What a plan may not do with host memory and with the program's own. */
#include "runtime/shared_memory.h"

#include "core/op.h"
#include "kernel/definition.h"

#include <stdio.h>
#include <stdlib.h>

atomic_bool ot_blocks_have_limits;

struct shared_access {
    const struct storage *storage;
    const struct block *block;
    struct region region;
    int64_t last;
    uint32_t call;
    bool writes;
};

struct call_text {
    char string[PLACE_BYTES + 64];
};

static struct call_text describe_call(const struct bindings *bindings, uint32_t call)
{
    struct origin origin = bindings->calls.items[call];
    struct call_text text;
    char place[PLACE_BYTES];
    ot_site_describe(origin.site, place);
    snprintf(text.string, sizeof text.string, "optrace_%s at %s", ot_ops[origin.op].name, place);
    return text;
}

static const struct block *block_of(const struct bindings *bindings, uint32_t storage)
{
    return storage == NO_INDEX ? NULL : bindings->storages.items[storage].storage->block;
}

static bool is_out_of_reach(const struct plan *plan, const struct bindings *bindings,
                            uint32_t buffer)
{
    const struct block *block =
        buffer == NO_INDEX ? NULL : block_of(bindings, plan->buffers.items[buffer].storage);
    return block && !block->buffer;
}

static bool needs_unreachable_memory(const struct plan *plan, const struct bindings *bindings,
                                     const struct plan_step *step)
{
    bool found = false;
    if (step->kind == STEP_LAUNCH) {
        const struct plan_launch *launch = &plan->launches.items[step->subject];
        for (uint32_t i = 0; i < launch->buffers.count; i++)
            found |= is_out_of_reach(plan, bindings, launch->buffers.items[i]);
    } else if (step->kind == STEP_PRODUCT) {
        const struct plan_product *product = &plan->products.items[step->subject];
        for (int i = 0; i < PRODUCT_MATRICES; i++)
            found |= is_out_of_reach(plan, bindings, product->operands[i].buffer);
    } else if (step->kind == STEP_CALL) {
        const struct plan_call *call = &plan->calls.items[step->subject];
        for (uint32_t i = 0; i < call->arguments.count; i++)
            found |= kernel_of_callee(call->callee)->host_use == HOST_USE_NONE &&
                     is_out_of_reach(plan, bindings, call->arguments.items[i].buffer);
    } else if (step->kind <= STEP_UPLOAD) {
        found = is_out_of_reach(plan, bindings, step->buffer);
    }
    return found;
}

static bool check_reach(const struct plan *plan, const struct bindings *bindings)
{
    for (uint32_t i = 0; i < plan->steps.count; i++) {
        const struct plan_step *step = &plan->steps.items[i];
        if (needs_unreachable_memory(plan, bindings, step))
            return ot_fail(FAIL_HOST_TENSOR, "%s needs %s to reach a host tensor, which it cannot",
                           describe_call(bindings, step->call).string,
                           bindings->streams.items[step->stream]->runtime->id);
    }
    return true;
}

bool ot_check_memory_use(const struct storage *storage, enum memory_use use, const char *user)
{
    static const char to_kernels[] = "make the buffer with CL_MEM_READ_WRITE",
                      to_host[] = "go through another tensor, with optrace_copy";
    static const char *const faults[MEMORY_USES] = {
        [USE_KERNEL_READ] = "needs a kernel to read a buffer that is write-only to kernels",
        [USE_KERNEL_WRITE] = "needs a kernel to write a buffer that is read-only to kernels",
        [USE_HOST_READ] = "reads a buffer whose flags forbid the host to read it",
        [USE_HOST_WRITE] = "writes a buffer whose flags forbid the host to write it"};
    if (!(ot_forbidden_uses(storage) >> use & 1))
        return true;
    bool writes = use == USE_KERNEL_WRITE || use == USE_HOST_WRITE;
    return ot_fail_with_hint(writes ? FAIL_NOT_WRITABLE : FAIL_ARGUMENT,
                             use < USE_HOST_READ ? to_kernels : to_host, "%s %s", user,
                             faults[use]);
}

static bool check_uses(const struct bindings *bindings, const struct outline_access *access)
{
    const struct storage *storage = bindings->storages.items[access->storage].storage;
    unsigned uses = access->uses & ot_forbidden_uses(storage);
    if (!uses)
        return true;
    enum memory_use use = (enum memory_use)__builtin_ctz(uses);
    return ot_check_memory_use(storage, use,
                               describe_call(bindings, access->first_use[use]).string);
}

static int compare_accesses(const void *left, const void *right)
{
    const struct shared_access *a = left, *b = right;
    if (a->block != b->block)
        return (uintptr_t)a->block < (uintptr_t)b->block ? -1 : 1;
    return (a->region.offset > b->region.offset) - (a->region.offset < b->region.offset);
}

/* The passes take distinct storages for distinct memory. */
static bool check_apart(const struct bindings *bindings, struct shared_access *list, uint32_t count)
{
    qsort(list, count, sizeof *list, compare_accesses);
    for (const struct shared_access *a = list; a < list + count; a++)
        for (const struct shared_access *b = a + 1;
             b < list + count && b->block == a->block && b->region.offset <= a->last; b++)
            if (a->storage != b->storage && (a->writes || b->writes) &&
                ot_regions_overlap(&a->region, &b->region))
                return ot_fail(FAIL_OVERLAP,
                               "%s writes bytes that %s uses through a tensor that was wrapped "
                               "with another dtype, owner, device or read-only flag",
                               describe_call(bindings, (a->writes ? a : b)->call).string,
                               describe_call(bindings, (a->writes ? b : a)->call).string);
    return true;
}

bool ot_check_block_limits(const struct plan *plan, const struct bindings *bindings)
{
    ARRAY(struct shared_access) shared = {0};
    bool ok = true, lacks_buffers = false;
    for (uint32_t i = 0; ok && i < plan->accesses.count; i++) {
        const struct outline_access *access = &plan->accesses.items[i];
        const struct bound_storage *bound = &bindings->storages.items[access->storage];
        const struct block *block = bound->storage->block;
        if (!block || !plan->steps.count)
            continue;
        lacks_buffers |= !block->buffer;
        if (bound->storage->is_read_only && access->first_write != NO_INDEX)
            ok = ot_fail(FAIL_NOT_WRITABLE, "%s writes a tensor that was imported as read-only",
                         describe_call(bindings, access->first_write).string);
        else
            ok = check_uses(bindings, access);
        if (!ok || !block->has_several_storages)
            continue;
        bool writes = access->first_write != NO_INDEX;
        struct shared_access use = {.storage = bound->storage,
                                    .block = block,
                                    .region = access->region,
                                    .call = writes ? access->first_write : access->first_call,
                                    .writes = writes};
        use.region.offset += bound->offset * access->element_bytes;
        use.last = region_last(&use.region);
        ok = ARRAY_PUSH(shared, use);
    }
    ok = ok && (!lacks_buffers || check_reach(plan, bindings)) &&
         (!shared.count || check_apart(bindings, shared.items, shared.count));
    ARRAY_RELEASE(shared);
    return ok;
}
