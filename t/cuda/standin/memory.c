/* Device memory, pinned memory and copies. Allocating is as late as its stream allows, and freeing
 * as early, so that a use that is not ordered between the two is caught. */
#include "standin.h"

#include <search.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 256, GUARD_BYTES = 256, GUARD = 0xa5, MAX_POISONED = 16 << 20 };

struct allocation {
    unsigned char *start;
    size_t bytes;
    CUcontext context;
    CUmemoryPool pool; /* or null */
    bool is_pinned;
    bool is_usable; /* its stream has reached its allocation, and none has reached its release */
    unsigned references;
};

struct CUmemPoolHandle_st {
    struct object object;
    bool is_open_to[MAX_DEVICES];
};

static void *allocations; /* a tree of those that have not been freed */
static size_t used_bytes[MAX_DEVICES];

static int compare_ranges(const void *left, const void *right)
{
    const struct allocation *a = left, *b = right;
    uintptr_t a_start = (uintptr_t)a->start, b_start = (uintptr_t)b->start;
    return (a_start >= b_start + b->bytes) - (b_start >= a_start + a->bytes);
}

static struct allocation *find(const void *start, size_t bytes, bool is_pinned)
{
    struct allocation key = {.start = (unsigned char *)start, .bytes = 1};
    struct allocation *const *found = tfind(&key, &allocations, compare_ranges);
    return found && (*found)->is_pinned == is_pinned &&
                   bytes <= (*found)->bytes - (size_t)(key.start - (*found)->start)
               ? *found
               : NULL;
}

/* Fresh memory is full of NaNs. */
static struct allocation *allocate(size_t bytes, bool is_pinned)
{
    void *memory;
    if (posix_memalign(&memory, ALIGNMENT, bytes + (size_t)2 * GUARD_BYTES) != 0)
        return NULL;
    struct allocation *allocation = standin_alloc(sizeof *allocation);
    *allocation = (struct allocation){.start = (unsigned char *)memory + GUARD_BYTES,
                                      .bytes = bytes,
                                      .context = standin_context(),
                                      .is_pinned = is_pinned,
                                      .is_usable = is_pinned,
                                      .references = 1};
    memset(memory, GUARD, GUARD_BYTES);
    memset(allocation->start, 0xff, bytes < MAX_POISONED ? bytes : MAX_POISONED);
    memset(allocation->start + bytes, GUARD, GUARD_BYTES);
    if (!tsearch(allocation, &allocations, compare_ranges))
        abort();
    return allocation;
}

static struct allocation *hold_in(CUcontext context, CUdeviceptr address, size_t bytes)
{
    struct allocation *allocation = find(host_pointer(address), bytes, false);
    /* A pool belongs to its device, and other memory to its context. */
    if (!allocation)
        allocation = find(host_pointer(address), bytes, true);
    else if (allocation->pool ? allocation->context->device != context->device
                              : allocation->context != context)
        allocation = NULL;
    if (allocation)
        allocation->references++;
    return allocation;
}

struct allocation *standin_hold(CUdeviceptr address, size_t bytes)
{
    return hold_in(standin_context(), address, bytes);
}

bool standin_may_use(const struct allocation *allocation)
{
    if (!allocation->is_usable)
        standin_fault("memory is used before its allocation or after its release");
    return allocation->is_usable;
}

static bool is_intact(const unsigned char *guard)
{
    return guard[0] == GUARD && memcmp(guard, guard + 1, GUARD_BYTES - 1) == 0;
}

void standin_let_go(struct allocation *allocation)
{
    if (!is_intact(allocation->start - GUARD_BYTES) ||
        !is_intact(allocation->start + allocation->bytes))
        standin_fault("a kernel wrote outside its buffer");
    if (--allocation->references)
        return;
    free(allocation->start - GUARD_BYTES);
    free(allocation);
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *poolProps)
{
    ENTER(NEED_CONTEXT);
    REQUIRE(poolProps->allocType == CU_MEM_ALLOCATION_TYPE_PINNED &&
                poolProps->location.type == CU_MEM_LOCATION_TYPE_DEVICE &&
                poolProps->location.id == standin_context()->device &&
                !poolProps->win32SecurityAttributes,
            INVALID_VALUE, "bad properties");
    *pool = standin_new(POOL, sizeof **pool);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool pool)
{
    ENTER(NEED_CONTEXT);
    REQUIRE_LIVE(pool, POOL);
    pool->object.kind = DEAD;
    return CUDA_SUCCESS;
}

/* Memory is never reused here before its release has run, which every setting allows. */
CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attr, void *value)
{
    ENTER(NEED_CONTEXT);
    REQUIRE_LIVE(pool, POOL);
    REQUIRE(value && attr <= CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, INVALID_VALUE, "bad attribute");
    return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAccess(CUmemoryPool pool, const CUmemAccessDesc *map, size_t count)
{
    ENTER(NEED_CONTEXT);
    REQUIRE_LIVE_IN_ANY_CONTEXT(pool, POOL);
    for (size_t i = 0; i < count; i++) {
        int device = map[i].location.id;
        REQUIRE(standin.has_peers && map[i].location.type == CU_MEM_LOCATION_TYPE_DEVICE &&
                    device >= 0 && device < standin.device_count,
                INVALID_DEVICE, "that is no peer");
        pool->is_open_to[device] = map[i].flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    }
    return CUDA_SUCCESS;
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t minBytesToKeep)
{
    (void)minBytesToKeep;
    ENTER(NEED_CONTEXT);
    REQUIRE_LIVE(pool, POOL);
    return CUDA_SUCCESS;
}

struct memory_command {
    struct command command;
    struct allocation *allocation, *pinned;
    void *to;
    const void *from;
    size_t bytes;
};

static void enqueue(CUstream stream, struct memory_command command)
{
    struct memory_command *copy = standin_alloc(sizeof *copy);
    *copy = command;
    standin_enqueue(stream, &copy->command);
}

static enum progress run_allocation(struct command *command)
{
    struct allocation *allocation = ((struct memory_command *)command)->allocation;
    allocation->is_usable = true;
    standin_let_go(allocation);
    return FINISHED;
}

static struct allocation *allocate_on_device(size_t bytes)
{
    size_t *used = &used_bytes[standin_context()->device];
    struct allocation *allocation =
        bytes <= standin.memory_bytes - *used ? allocate(bytes, false) : NULL;
    if (allocation)
        *used += bytes;
    return allocation;
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize)
{
    ENTER(NEED_CONTEXT);
    REQUIRE(bytesize, INVALID_VALUE, "the allocation is empty");
    struct allocation *allocation = allocate_on_device(bytesize);
    if (!allocation)
        return CUDA_ERROR_OUT_OF_MEMORY;
    allocation->is_usable = true;
    *dptr = (uintptr_t)allocation->start;
    return CUDA_SUCCESS;
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *dptr, size_t bytesize, CUmemoryPool pool,
                                 CUstream hStream)
{
    ENTER(NEED_CONTEXT);
    REQUIRE_LIVE(pool, POOL);
    REQUIRE_STREAM(hStream);
    REQUIRE(bytesize, INVALID_VALUE, "the allocation is empty");
    struct allocation *allocation = allocate_on_device(bytesize);
    if (!allocation)
        return CUDA_ERROR_OUT_OF_MEMORY;
    allocation->pool = pool;
    allocation->references++;
    *dptr = (uintptr_t)allocation->start;
    enqueue(hStream, (struct memory_command){{.run = run_allocation, .is_for_host = true},
                                             .allocation = allocation});
    return CUDA_SUCCESS;
}

static void release(struct allocation *allocation)
{
    standin_may_use(allocation);
    allocation->is_usable = false;
    if (!allocation->is_pinned)
        used_bytes[allocation->context->device] -= allocation->bytes;
    standin_let_go(allocation);
}

static enum progress run_release(struct command *command)
{
    release(((struct memory_command *)command)->allocation);
    return FINISHED;
}

/* The driver may wait for queued work here, and need not. So this waits for the gates alone, and
 * work that still uses the memory faults. */
static CUresult free_now(void *start, bool is_pinned)
{
    standin_pass_gates();
    struct allocation *allocation = find(start, 1, is_pinned);
    REQUIRE(allocation && allocation->start == start, INVALID_VALUE,
            "that is not the start of a live allocation");
    tdelete(allocation, &allocations, compare_ranges);
    release(allocation);
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr dptr)
{
    ENTER(NEED_CONTEXT);
    return free_now(host_pointer(dptr), false);
}

CUresult cuMemFreeHost(void *p)
{
    ENTER(NEED_CONTEXT);
    return free_now(p, true);
}

CUresult cuMemFreeAsync(CUdeviceptr dptr, CUstream hStream)
{
    ENTER(NEED_CONTEXT);
    REQUIRE_STREAM(hStream);
    struct allocation *allocation = find(host_pointer(dptr), 1, false);
    REQUIRE(allocation && (uintptr_t)allocation->start == dptr, INVALID_VALUE,
            "that is not the start of a live allocation");
    tdelete(allocation, &allocations, compare_ranges);
    enqueue(hStream, (struct memory_command){{.run = run_release}, .allocation = allocation});
    standin_hurry(hStream);
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **pp, size_t bytesize, unsigned Flags)
{
    ENTER(NEED_CONTEXT);
    REQUIRE(bytesize && Flags <= (CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP),
            INVALID_VALUE, "bad size or flags");
    struct allocation *allocation = allocate(bytesize, true);
    if (!allocation)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *pp = allocation->start;
    return CUDA_SUCCESS;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *pdptr, void *p, unsigned Flags)
{
    ENTER(NEED_CONTEXT);
    REQUIRE(!Flags && find(p, 1, true), INVALID_VALUE, "the memory is not pinned");
    *pdptr = (uintptr_t)p;
    return CUDA_SUCCESS;
}

/* Memory that CUDA does not know is no error here: it reads as zeros. */
static bool get_attribute(CUpointer_attribute attribute, void *data, CUdeviceptr ptr)
{
    const struct allocation *pinned = find(host_pointer(ptr), 1, true);
    const struct allocation *found = pinned ? pinned : find(host_pointer(ptr), 1, false);
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        *(CUcontext *)data = found && !found->pool ? found->context : NULL;
        return true;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)data = pinned ? CU_MEMORYTYPE_HOST : found ? CU_MEMORYTYPE_DEVICE : 0;
        return true;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)data = found ? found->context->device : CU_DEVICE_INVALID;
        return true;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        *(CUdeviceptr *)data = found ? ptr : 0;
        return true;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        *(CUdeviceptr *)data = found ? (uintptr_t)found->start : 0;
        return true;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        *(size_t *)data = found ? found->bytes : 0;
        return true;
    default:
        return false;
    }
}

// NOLINTNEXTLINE(readability-non-const-parameter): the prototype is NVIDIA's
CUresult cuPointerGetAttributes(unsigned numAttributes, CUpointer_attribute *attributes,
                                void **data, CUdeviceptr ptr)
{
    ENTER(NEED_INIT);
    for (unsigned i = 0; i < numAttributes; i++)
        REQUIRE(get_attribute(attributes[i], data[i], ptr), INVALID_VALUE, "that is not modelled");
    return CUDA_SUCCESS;
}

static enum progress run_copy(struct command *command)
{
    struct memory_command *copy = (struct memory_command *)command;
    if (standin_may_use(copy->allocation) && (!copy->pinned || standin_may_use(copy->pinned)))
        memcpy(copy->to, copy->from, copy->bytes);
    standin_let_go(copy->allocation);
    if (copy->pinned)
        standin_let_go(copy->pinned);
    return FINISHED;
}

/* Pinned memory is touched when the stream gets there. Other memory makes the call block, and an
 * upload takes its data first, as the driver does with a small one. */
static CUresult copy(void *to, const void *from, size_t bytes, bool is_upload, CUstream stream)
{
    const void *host = is_upload ? from : to;
    bool is_pinned = find(host, 1, true);
    REQUIRE_STREAM(stream);
    REQUIRE(!is_pinned || find(host, bytes, true), INVALID_VALUE, "it overruns the pinned memory");
    struct allocation *allocation = standin_hold((uintptr_t)(is_upload ? to : from), bytes);
    REQUIRE(allocation, INVALID_VALUE, "the range is not inside live device memory");
    struct allocation *pinned = is_pinned ? standin_hold((uintptr_t)host, bytes) : NULL;
    void *taken = is_upload && !is_pinned ? standin_alloc(bytes + 1) : NULL;
    if (taken)
        from = memcpy(taken, from, bytes);
    enqueue(stream,
            (struct memory_command){{.run = run_copy}, allocation, pinned, to, from, bytes});
    standin.tallies[TALLY_BLOCKING_COPIES] += !is_pinned;
    CUresult result = is_pinned ? CUDA_SUCCESS : standin_drain(stream);
    free(taken);
    return result;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount,
                           CUstream hStream)
{
    ENTER(NEED_CONTEXT);
    return copy(host_pointer(dstDevice), srcHost, ByteCount, true, hStream);
}

CUresult cuMemcpyDtoHAsync(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream)
{
    ENTER(NEED_CONTEXT);
    return copy(dstHost, host_pointer(srcDevice), ByteCount, false, hStream);
}

static bool is_in_reach(const struct allocation *allocation)
{
    CUcontext context = standin_context();
    return allocation->is_pinned || allocation->context->device == context->device ||
           (allocation->pool ? allocation->pool->is_open_to[context->device]
                             : standin_reaches(context, allocation->context));
}

/* The source is held in the place of a transfer's pinned memory. */
static CUresult copy_between(CUdeviceptr dstDevice, CUcontext dstContext, CUdeviceptr srcDevice,
                             CUcontext srcContext, size_t ByteCount, CUstream hStream)
{
    REQUIRE_STREAM(hStream);
    struct allocation *to = hold_in(dstContext, dstDevice, ByteCount);
    struct allocation *from = hold_in(srcContext, srcDevice, ByteCount);
    REQUIRE(to && from, INVALID_VALUE, "a range is not inside live device memory");
    standin.tallies[TALLY_COPIES_THROUGH_HOST] += !is_in_reach(to) || !is_in_reach(from);
    enqueue(hStream, (struct memory_command){{.run = run_copy},
                                             to,
                                             from,
                                             host_pointer(dstDevice),
                                             host_pointer(srcDevice),
                                             ByteCount});
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount,
                           CUstream hStream)
{
    ENTER(NEED_CONTEXT);
    return copy_between(dstDevice, standin_context(), srcDevice, standin_context(), ByteCount,
                        hStream);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr dstDevice, CUcontext dstContext, CUdeviceptr srcDevice,
                           CUcontext srcContext, size_t ByteCount, CUstream hStream)
{
    ENTER(NEED_CONTEXT);
    REQUIRE(dstContext && srcContext, INVALID_CONTEXT, "a context is null");
    return copy_between(dstDevice, dstContext, srcDevice, srcContext, ByteCount, hStream);
}

struct word_command {
    struct command command;
    _Atomic uint32_t *word;
    uint32_t value;
};

static enum progress run_wait_until_equal(struct command *command)
{
    struct word_command *wait = (struct word_command *)command;
    return *wait->word == wait->value ? FINISHED : BLOCKED;
}

static enum progress run_wait_until_reached(struct command *command)
{
    struct word_command *wait = (struct word_command *)command;
    return (int32_t)(*wait->word - wait->value) >= 0 ? FINISHED : BLOCKED;
}

static enum progress run_value_write(struct command *command)
{
    struct word_command *write = (struct word_command *)command;
    *write->word = write->value;
    return FINISHED;
}

static CUresult enqueue_on_word(CUstream stream, CUdeviceptr address, uint32_t value,
                                enum progress (*run)(struct command *))
{
    REQUIRE_STREAM(stream);
    REQUIRE(address % sizeof value == 0 && find(host_pointer(address), sizeof value, true),
            INVALID_VALUE, "the word is not aligned and pinned");
    struct word_command *command = standin_alloc(sizeof *command);
    *command = (struct word_command){{.run = run}, host_pointer(address), value};
    (run == run_value_write ? standin_note_signal
                            : standin_note_gate)(standin_enqueue(stream, &command->command));
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitValue32(CUstream stream, CUdeviceptr addr, cuuint32_t value, unsigned flags)
{
    ENTER(NEED_CONTEXT);
    REQUIRE(flags <= CU_STREAM_WAIT_VALUE_EQ, INVALID_VALUE, "the condition is not modelled");
    return enqueue_on_word(stream, addr, value,
                           flags == CU_STREAM_WAIT_VALUE_EQ ? run_wait_until_equal
                                                            : run_wait_until_reached);
}

CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr addr, cuuint32_t value, unsigned flags)
{
    ENTER(NEED_CONTEXT);
    REQUIRE(flags == CU_STREAM_WRITE_VALUE_DEFAULT, INVALID_VALUE, "only the default is modelled");
    return enqueue_on_word(stream, addr, value, run_value_write);
}
