/* Memory that commands reach by a pointer: SVM allocations, mappings, and the rest of the host's.
 */
#include "objects.h"

#include <string.h>

struct allocation {
    uintptr_t start;
    struct object *object;
};

typedef ARRAY(struct allocation) allocation_list; /* by rising address */

static allocation_list allocations, loans;
static struct storage host_memory = {.references = 1, .name = "host", .bytes = INT64_C(1) << 55};

/* How many allocations start at or before the pointer. */
static uint32_t count_through(const allocation_list *list, const void *pointer)
{
    uint32_t low = 0, high = list->count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (list->items[middle].start <= (uintptr_t)pointer)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct allocation *allocation_of(const allocation_list *list, const void *pointer)
{
    uint32_t count = count_through(list, pointer);
    struct allocation *last = count ? &list->items[count - 1] : NULL;
    return last && (uintptr_t)pointer - last->start < (uintptr_t)last->object->bytes ? last : NULL;
}

struct object *ot_svm_find(const void *pointer)
{
    const struct allocation *allocation = allocation_of(&allocations, pointer);
    return allocation ? allocation->object : NULL;
}

static struct use use_at(const void *pointer, struct region region, enum direction direction)
{
    const struct allocation *allocation = allocation_of(&allocations, pointer);
    const struct allocation *loan = allocation_of(&loans, pointer);
    if (loan &&
        (int64_t)((uintptr_t)pointer - loan->start) + region_last(&region) < loan->object->bytes)
        allocation = loan;
    /* The top byte of a pointer may be a tag. */
    uint64_t offset = ((uintptr_t)pointer - (allocation ? allocation->start : 0)) & UINT64_MAX >> 9;
    region.offset += (int64_t)offset;
    return (struct use){.storage = allocation ? allocation->object->storage : &host_memory,
                        .region = region,
                        .writes = direction == WRITES};
}

void ot_use_host(struct enqueue *call, const void *pointer, struct region region,
                 enum direction direction)
{
    struct use use = use_at(pointer, region, direction);
    ot_enqueue_use(call, &use);
}

static void forget(allocation_list *list, const void *pointer)
{
    struct allocation *allocation = allocation_of(list, pointer);
    if (!allocation)
        return;
    ot_object_free(allocation->object);
    const struct allocation *end = list->items + --list->count;
    memmove(allocation, allocation + 1, (size_t)(end - allocation) * sizeof *allocation);
}

static void remember(allocation_list *list, const void *pointer, cl_svm_mem_flags flags,
                     struct storage *storage)
{
    struct object *object = storage && ARRAY_RESERVE(*list, 1) ? ot_alloc(sizeof *object) : NULL;
    if (!object) {
        ot_storage_drop(storage);
        return;
    }
    *object = (struct object){.storage = storage, .bytes = storage->bytes, .flags = flags};
    uint32_t at = count_through(list, pointer);
    memmove(&list->items[at + 1], &list->items[at], (list->count++ - at) * sizeof *list->items);
    list->items[at] = (struct allocation){(uintptr_t)pointer, object};
}

void ot_begin_loan(const void *pointer, size_t bytes, call_site site)
{
    static unsigned count;
    remember(&loans, pointer, 0, ot_storage_numbered("mapping", ++count, bytes, site));
}

void ot_end_loan(const void *pointer)
{
    forget(&loans, pointer);
}

static void *CL_API_CALL svm_alloc(cl_context context, cl_svm_mem_flags flags, size_t bytes,
                                   unsigned alignment)
{
    void *pointer = ot_layer.next.clSVMAlloc(context, flags, bytes, alignment);
    call_site site = PROGRAM_SITE;
    ot_layer_lock();
    if (pointer && (flags & CL_MEM_SVM_ATOMICS))
        ot_layer_doubt("shares atomics between the host and its kernels");
    if (pointer)
        remember(&allocations, pointer, flags, ot_storage_new("svm", bytes, site));
    ot_layer_unlock();
    return pointer;
}

static void CL_API_CALL svm_free(cl_context context, void *pointer)
{
    ot_layer_lock();
    forget(&allocations, pointer);
    ot_layer_unlock();
    ot_layer.next.clSVMFree(context, pointer);
}

typedef void CL_CALLBACK free_function(cl_command_queue queue, cl_uint count, void **pointers,
                                       void *user);

/* The allocations are forgotten first, as the driver may give their addresses out again at once. */
static cl_int CL_API_CALL enqueue_free(cl_command_queue queue, cl_uint pointer_count,
                                       void **pointers, free_function *function, void *user,
                                       cl_uint count, const cl_event *waits, cl_event *event)
{
    struct enqueue call;
    ot_enqueue_begin(&call, CALL_SVM_FREE, PROGRAM_SITE, queue, count, waits, event);
    if (function)
        ot_layer_doubt("gave clEnqueueSVMFree a callback");
    for (cl_uint i = 0; pointers && !function && i < pointer_count; i++) {
        const struct object *object = ot_svm_find(pointers[i]);
        if (object)
            ot_use_host(&call, pointers[i], ot_range(0, (size_t)object->bytes), WRITES);
        forget(&allocations, pointers[i]);
    }
    ot_enqueue_ready(&call, CL_FALSE);
    return ot_enqueue_end(&call,
                          ot_layer.next.clEnqueueSVMFree(queue, pointer_count, pointers, function,
                                                         user, WAITS_AND_EVENT(call)));
}

/* Mapping fine-grained memory does nothing. */
static struct object *coarse_object(const void *pointer)
{
    struct object *object = ot_svm_find(pointer);
    return object && !(object->flags & CL_MEM_SVM_FINE_GRAIN_BUFFER) ? object : NULL;
}

static cl_int CL_API_CALL svm_map(cl_command_queue queue, cl_bool blocks, cl_map_flags flags,
                                  void *pointer, size_t bytes, cl_uint count, const cl_event *waits,
                                  cl_event *event)
{
    struct enqueue call;
    ot_enqueue_begin(&call, CALL_SVM_MAP, PROGRAM_SITE, queue, count, waits, event);
    struct use use = use_at(pointer, ot_range(0, bytes), map_direction(flags));
    if (coarse_object(pointer))
        ot_enqueue_use(&call, &use);
    ot_enqueue_ready(&call, blocks);
    cl_int status =
        ot_enqueue_end(&call, ot_layer.next.clEnqueueSVMMap(queue, CL_FALSE, flags, pointer, bytes,
                                                            WAITS_AND_EVENT(call)));
    ot_layer_lock();
    if (status == CL_SUCCESS)
        ot_object_add_mapping(coarse_object(pointer), (struct mapping){pointer, use, false});
    ot_layer_unlock();
    return status;
}

static cl_int CL_API_CALL svm_unmap(cl_command_queue queue, void *pointer, cl_uint count,
                                    const cl_event *waits, cl_event *event)
{
    struct enqueue call;
    ot_enqueue_begin(&call, CALL_SVM_UNMAP, PROGRAM_SITE, queue, count, waits, event);
    ot_use_mapping(&call, coarse_object(pointer), pointer);
    ot_enqueue_ready(&call, CL_FALSE);
    cl_int status = ot_layer.next.clEnqueueSVMUnmap(queue, pointer, WAITS_AND_EVENT(call));
    ot_layer_lock();
    if (status == CL_SUCCESS)
        ot_object_remove_mapping(coarse_object(pointer), pointer);
    ot_layer_unlock();
    return ot_enqueue_end(&call, status);
}

static cl_int CL_API_CALL svm_copy(cl_command_queue queue, cl_bool blocks, void *to,
                                   const void *from, size_t bytes, cl_uint count,
                                   const cl_event *waits, cl_event *event)
{
    struct enqueue call;
    ot_enqueue_begin(&call, CALL_SVM_COPY, PROGRAM_SITE, queue, count, waits, event);
    ot_use_host(&call, from, ot_range(0, bytes), READS);
    ot_use_host(&call, to, ot_range(0, bytes), WRITES);
    ot_enqueue_ready(&call, blocks);
    return ot_enqueue_end(&call, ot_layer.next.clEnqueueSVMMemcpy(queue, CL_FALSE, to, from, bytes,
                                                                  WAITS_AND_EVENT(call)));
}

static cl_int CL_API_CALL svm_fill(cl_command_queue queue, void *pointer, const void *pattern,
                                   size_t pattern_bytes, size_t bytes, cl_uint count,
                                   const cl_event *waits, cl_event *event)
{
    struct enqueue call;
    ot_enqueue_begin(&call, CALL_SVM_FILL, PROGRAM_SITE, queue, count, waits, event);
    ot_use_host(&call, pointer, ot_range(0, bytes), WRITES);
    ot_enqueue_ready(&call, CL_FALSE);
    return ot_enqueue_end(&call,
                          ot_layer.next.clEnqueueSVMMemFill(queue, pointer, pattern, pattern_bytes,
                                                            bytes, WAITS_AND_EVENT(call)));
}

static cl_int CL_API_CALL svm_migrate(cl_command_queue queue, cl_uint pointer_count,
                                      const void **pointers, const size_t *sizes,
                                      cl_mem_migration_flags flags, cl_uint count,
                                      const cl_event *waits, cl_event *event)
{
    struct enqueue call;
    ot_enqueue_begin(&call, CALL_SVM_MIGRATE, PROGRAM_SITE, queue, count, waits, event);
    ot_enqueue_ready(&call, CL_FALSE);
    return ot_enqueue_end(&call, ot_layer.next.clEnqueueSVMMigrateMem(queue, pointer_count,
                                                                      pointers, sizes, flags,
                                                                      WAITS_AND_EVENT(call)));
}

void ot_hook_svm(cl_icd_dispatch *table)
{
    table->clSVMAlloc = svm_alloc;
    table->clSVMFree = svm_free;
    table->clEnqueueSVMFree = enqueue_free;
    table->clEnqueueSVMMap = svm_map;
    table->clEnqueueSVMUnmap = svm_unmap;
    table->clEnqueueSVMMemcpy = svm_copy;
    table->clEnqueueSVMMemFill = svm_fill;
    table->clEnqueueSVMMigrateMem = svm_migrate;
}
