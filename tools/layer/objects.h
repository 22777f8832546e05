/* Memory objects and SVM allocations, and the accesses that commands make to them.
 * Everything here needs the lock, unless it says otherwise. */
#ifndef OT_LAYER_OBJECTS_H
#define OT_LAYER_OBJECTS_H

#include "enqueue.h"

struct mapping {
    void *pointer;
    struct use use;
    uint32_t number;
    size_t loaned_bytes; /* 0 if the memory is the program's own */
};

struct object {
    struct storage *storage;
    int64_t offset, bytes; /* within the storage */
    cl_mem_flags flags;
    /* Of an image, as if its pixels were packed. The pitches are 0 if its layout is not known. */
    size_t pixel_bytes, row_pitch, slice_pitch;
    bool is_array_of_rows;
    ARRAY(struct mapping) mappings;
};

/* In objects.c. */
extern struct handle_table ot_objects;
struct storage *ot_storage_new(const char *kind, size_t bytes, call_site site);
struct storage *ot_storage_numbered(const char *kind, unsigned number, size_t bytes,
                                    call_site site);
void ot_object_free(void *object);
/* These give an empty region for what no driver would accept. */
struct region ot_range(size_t offset, size_t bytes);
/* A pitch of 0 means packed, as in OpenCL. */
struct region ot_box(const size_t *origin, const size_t *extent, size_t row_pitch,
                     size_t slice_pitch);
/* The object may be null, and then there is no access. */
struct use ot_use_of(const struct object *object, struct region region, enum direction direction);
void ot_use_buffer(struct enqueue *call, cl_mem buffer, struct region region,
                   enum direction direction);
void ot_object_add_mapping(struct object *object, struct mapping mapping);
/* What unmapping the pointer would access. */
void ot_use_mapping(struct enqueue *call, const struct object *object, const void *pointer);
void ot_object_remove_mapping(struct object *object, const void *pointer);
/* Gives the new mapping's number. */
uint32_t ot_use_to_map(struct enqueue *call, const struct use *use);
/* Without the lock. The map fills the use's bytes, which lie alike from the pointer on. */
void ot_await_map(struct enqueue *call, struct use use, const void *pointer);
/* Without the lock. Ends a map's enqueue, and gives what the program should get. */
void *ot_end_map(struct enqueue *call, cl_mem handle, struct mapping mapping, size_t bytes,
                 cl_int status, cl_int *status_out);

static inline enum direction map_direction(cl_map_flags flags)
{
    return flags & (CL_MAP_WRITE | CL_MAP_WRITE_INVALIDATE_REGION) ? WRITES : READS;
}

/* In svm.c. Null if the pointer is in no allocation. */
struct object *ot_svm_find(const void *pointer);
/* From the start of its allocation. */
int64_t ot_svm_offset(const void *pointer);
void ot_use_host(struct enqueue *call, const void *pointer, struct region region,
                 enum direction direction);
/* For CL_MEM_USE_HOST_PTR: the storage's bytes are those of the array. */
void ot_place_on_host(struct storage *storage, const void *array);
/* A driver lends a mapping's memory, and may lend the same address again for another object. Until
 * then it stands for the buffer's own bytes. An image's is a storage of its own, unless its rows
 * lie as the image's do. */
void ot_begin_loan(const struct mapping *mapping, bool lies_alike, call_site site);
void ot_end_loan(const void *pointer, uint32_t number);

#endif
