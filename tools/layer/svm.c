/* Memory that commands reach by a pointer: SVM allocations, mappings, and the rest of the host's.
 */
#include "objects.h"

#include <string.h>

struct allocation {
    uintptr_t start;
    struct object *object;
    uint32_t mapping; /* of a loan */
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

int64_t ot_svm_offset(const void *pointer)
{
    const struct allocation *allocation = allocation_of(&allocations, pointer);
    return allocation ? (int64_t)((uintptr_t)pointer - allocation->start) : 0;
}

static struct use use_at(const void *pointer, struct region region, enum direction direction)
{
    const struct allocation *allocation = allocation_of(&allocations, pointer);
    const struct allocation *loan = allocation_of(&loans, pointer);
    bool is_on_host = !allocation || allocation->object->storage->address;
    if (loan &&
        (int64_t)((uintptr_t)pointer - loan->start) + region_last(&region) < loan->object->bytes)
        allocation = loan;
    uintptr_t address = (uintptr_t)pointer + (uintptr_t)region.offset;
    /* The top byte of a pointer may be a tag. */
    uint64_t offset = ((uintptr_t)pointer - (allocation ? allocation->start : 0)) & UINT64_MAX >> 9;
    region.offset += (int64_t)offset + (allocation ? allocation->object->offset : 0);
    return (struct use){.storage = allocation ? allocation->object->storage : &host_memory,
                        .region = region,
                        .address = is_on_host ? address : 0,
                        .writes = direction == WRITES,
                        .is_by_pointer = true};
}

void ot_place_on_host(struct storage *storage, const void *array)
{
    struct use use = use_at(array, ot_range(0, (size_t)storage->bytes), READS);
    storage->home = home_of(use.storage);
    storage->home->references++;
    storage->home_offset = use.storage->home_offset + use.region.offset;
    storage->address = use.address;
    ot_host_share_with_driver();
}

void ot_use_host(struct enqueue *call, const void *pointer, struct region region,
                 enum direction direction)
{
    struct use use = use_at(pointer, region, direction);
    ot_enqueue_use(call, &use);
}

static void remove_allocation(allocation_list *list, struct allocation *allocation)
{
    ot_object_free(allocation->object);
    const struct allocation *end = list->items + --list->count;
    memmove(allocation, allocation + 1, (size_t)(end - allocation) * sizeof *allocation);
}

static void forget(const void *pointer)
{
    struct allocation *allocation = allocation_of(&allocations, pointer);
    if (allocation)
        remove_allocation(&allocations, allocation);
}

/* Takes over the object's reference to its storage. */
static void remember(allocation_list *list, const void *pointer, struct object made,
                     uint32_t mapping)
{
    struct object *object =
        made.storage && ARRAY_RESERVE(*list, 1) ? ot_duplicate(&made, sizeof made) : NULL;
    if (!object) {
        ot_storage_drop(made.storage);
        return;
    }
    uint32_t at = count_through(list, pointer);
    memmove(&list->items[at + 1], &list->items[at], (list->count++ - at) * sizeof *list->items);
    list->items[at] = (struct allocation){(uintptr_t)pointer, object, mapping};
}

void ot_begin_loan(const struct mapping *mapping, bool lies_alike, call_site site)
{
    static unsigned count;
    struct object loan = {.bytes = (int64_t)mapping->loaned_bytes};
    if (lies_alike && mapping->use.storage) {
        loan.storage = mapping->use.storage;
        loan.storage->references++;
        loan.offset = mapping->use.region.offset;
    } else {
        loan.storage = ot_storage_numbered("mapping", ++count, mapping->loaned_bytes, site);
    }
    remember(&loans, mapping->pointer, loan, mapping->number);
}

void ot_end_loan(const void *pointer, uint32_t number)
{
    for (uint32_t i = count_through(&loans, pointer);
         i-- > 0 && loans.items[i].start == (uintptr_t)pointer;) {
        if (loans.items[i].mapping == number) {
            remove_allocation(&loans, &loans.items[i]);
            return;
        }
    }
}

static void *CL_API_CALL svm_alloc(cl_context context, cl_svm_mem_flags flags, size_t bytes,
                                   unsigned alignment)
{
    void *pointer = ot_layer.next.clSVMAlloc(context, flags, bytes, alignment);
    call_site site = PROGRAM_SITE;
    ot_layer_lock();
    if (pointer && (flags & CL_MEM_SVM_ATOMICS))
        ot_layer_doubt("shares atomics between the host and its kernels");
    struct storage *storage = pointer ? ot_storage_new("svm", bytes, site) : NULL;
    if (storage && (flags & CL_MEM_SVM_FINE_GRAIN_BUFFER))
        storage->address = (uintptr_t)pointer;
    remember(&allocations, pointer,
             (struct object){.storage = storage, .bytes = (int64_t)bytes, .flags = flags}, 0);
    ot_layer_unlock();
    return pointer;
}

/* Mapping fine-grained memory does nothing. */
static struct object *coarse_object(const void *pointer)
{
    struct object *object = ot_svm_find(pointer);
    return object && !(object->flags & CL_MEM_SVM_FINE_GRAIN_BUFFER) ? object : NULL;
}

static void CL_API_CALL svm_free(cl_context context, void *pointer)
{
    PAUSE_GUARD;
    call_site site = PROGRAM_SITE;
    ot_layer_lock();
    const struct object *object = ot_svm_find(pointer);
    if (object)
        ot_host_free(pointer, (size_t)object->bytes, site);
    if (coarse_object(pointer))
        ot_check_free(object->storage, site);
    forget(pointer);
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
        if (!object)
            continue;
        struct use use = use_at(pointers[i], ot_range(0, (size_t)object->bytes), WRITES);
        use.address = object->storage->address = 0;
        ot_enqueue_use(&call, &use);
        ot_host_forget(pointers[i], (size_t)object->bytes);
        forget(pointers[i]);
    }
    ot_enqueue_ready(&call, CL_FALSE);
    return ot_enqueue_end(&call,
                          ot_layer.next.clEnqueueSVMFree(queue, pointer_count, pointers, function,
                                                         user, WAITS_AND_EVENT(call)));
}

static cl_int CL_API_CALL svm_map(cl_command_queue queue, cl_bool blocks, cl_map_flags flags,
                                  void *pointer, size_t bytes, cl_uint count, const cl_event *waits,
                                  cl_event *event)
{
    struct enqueue call;
    ot_enqueue_begin(&call, CALL_SVM_MAP, PROGRAM_SITE, queue, count, waits, event);
    struct use use = use_at(pointer, ot_range(0, bytes), map_direction(flags));
    uint32_t number = coarse_object(pointer) ? ot_use_to_map(&call, &use) : 0;
    ot_enqueue_ready(&call, blocks);
    if (number)
        ot_await_map(&call, use, pointer);
    cl_int status =
        ot_enqueue_end(&call, ot_layer.next.clEnqueueSVMMap(queue, CL_FALSE, flags, pointer, bytes,
                                                            WAITS_AND_EVENT(call)));
    ot_layer_lock();
    if (status == CL_SUCCESS)
        ot_object_add_mapping(coarse_object(pointer), (struct mapping){pointer, use, number, 0});
    ot_layer_unlock();
    return status;
}

static cl_int CL_API_CALL svm_unmap(cl_command_queue queue, void *pointer, cl_uint count,
                                    const cl_event *waits, cl_event *event)
{
    struct enqueue call;
    ot_enqueue_begin(&call, CALL_SVM_UNMAP, PROGRAM_SITE, queue, count, waits, event);
    ot_use_mapping(&call, coarse_object(pointer), pointer);
    if (call.command && call.command->uses.count)
        ot_host_forget(pointer, (size_t)call.command->uses.items[0].region.run);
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
    ot_enqueue_load(&call, pattern, pattern_bytes);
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
