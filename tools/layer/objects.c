/* Follows memory objects from their making to their release. */
#include "objects.h"

#include <stdio.h>

#define LARGEST_EXTENT (UINT64_C(1) << 56)

struct storage *ot_storage_numbered(const char *kind, unsigned number, size_t bytes, call_site site)
{
    struct storage *storage = ot_alloc(sizeof *storage);
    if (storage) {
        *storage = (struct storage){.references = 1, .bytes = (int64_t)bytes, .site = site};
        snprintf(storage->name, sizeof storage->name, "%s%u", kind, number);
    }
    return storage;
}

struct storage *ot_storage_new(const char *kind, size_t bytes, call_site site)
{
    static unsigned count;
    return ot_storage_numbered(kind, ++count, bytes, site);
}

static void end_loan(const struct mapping *mapping)
{
    if (mapping->loaned_bytes)
        ot_end_loan(mapping->pointer, mapping->number);
}

void ot_object_free(void *object)
{
    struct object *known = object;
    for (uint32_t i = 0; i < known->mappings.count; i++) {
        if (known->mappings.items[i].loaned_bytes)
            ot_host_forget(known->mappings.items[i].pointer, known->mappings.items[i].loaned_bytes);
        ot_close_mapping(known->storage, known->mappings.items[i].number);
        end_loan(&known->mappings.items[i]);
    }
    ot_storage_drop(known->storage);
    ARRAY_RELEASE(known->mappings);
    ot_free(known);
}

struct handle_table ot_objects = {.let_go = ot_object_free};

struct region ot_range(size_t offset, size_t bytes)
{
    if (offset > LARGEST_EXTENT || bytes > LARGEST_EXTENT)
        return (struct region){0};
    return (struct region){.offset = (int64_t)offset, .run = (int64_t)bytes};
}

struct region ot_box(const size_t *origin, const size_t *extent, size_t row_pitch,
                     size_t slice_pitch)
{
    struct region region = {0};
    if (!origin || !extent)
        return region;
    row_pitch = row_pitch ? row_pitch : extent[0];
    slice_pitch = slice_pitch ? slice_pitch : row_pitch * extent[1];
    const size_t pitches[] = {1, row_pitch, slice_pitch};
    int64_t shape[3], strides[3], offset = 0;
    for (int d = 0; d < 3; d++) {
        if (((double)origin[d] + (double)extent[d]) * (double)pitches[d] > (double)LARGEST_EXTENT)
            return region;
        shape[2 - d] = (int64_t)extent[d];
        strides[2 - d] = (int64_t)pitches[d];
        offset += (int64_t)(origin[d] * pitches[d]);
    }
    ot_region_of_view(&region, 1, offset, 3, shape, strides);
    return region;
}

struct use ot_use_of(const struct object *object, struct region region, enum direction direction)
{
    if (!object)
        return (struct use){0};
    region.offset += object->offset;
    return (struct use){
        .storage = object->storage, .region = region, .writes = direction == WRITES};
}

void ot_use_buffer(struct enqueue *call, cl_mem buffer, struct region region,
                   enum direction direction)
{
    struct use use = ot_use_of(ot_handles_find(&ot_objects, buffer), region, direction);
    ot_enqueue_use(call, &use);
}

void ot_object_add_mapping(struct object *object, struct mapping mapping)
{
    if (object)
        (void)ARRAY_PUSH(object->mappings, mapping);
}

void ot_use_mapping(struct enqueue *call, const struct object *object, const void *pointer)
{
    const struct mapping *found = NULL;
    unsigned matches = 0;
    for (uint32_t i = 0; object && i < object->mappings.count; i++)
        if (object->mappings.items[i].pointer == pointer && matches++ == 0)
            found = &object->mappings.items[i];
    if (!found || !call->command)
        return;
    struct use use = found->use;
    call->command->mapping = found->number;
    if (found->loaned_bytes && matches == 1)
        ot_host_forget(pointer, found->loaned_bytes);
    /* Only maps for reading may share a pointer, so which of them this ends matters little. */
    if (!use.writes || matches > 1)
        use.assumption = ASSUMES_HOST_READ;
    ot_enqueue_use(call, &use);
}

void ot_object_remove_mapping(struct object *object, const void *pointer)
{
    for (uint32_t i = 0; object && i < object->mappings.count; i++) {
        if (object->mappings.items[i].pointer == pointer) {
            end_loan(&object->mappings.items[i]);
            object->mappings.items[i] = object->mappings.items[--object->mappings.count];
            return;
        }
    }
}

uint32_t ot_use_to_map(struct enqueue *call, const struct use *use)
{
    static uint32_t count;
    ot_enqueue_use(call, use);
    if (call->command)
        call->command->mapping = ++count;
    return call->command ? count : 0;
}

void ot_await_map(struct enqueue *call, struct use use, const void *pointer)
{
    if (!use.storage || !use.region.run || !is_certain(use.assumption))
        return;
    call->mapped = use;
    call->mapped.address = (uintptr_t)pointer;
    call->mapped.writes = call->touches_host = true;
}

void *ot_end_map(struct enqueue *call, cl_mem handle, struct mapping mapping, size_t bytes,
                 cl_int status, cl_int *status_out)
{
    call_site site = call->command ? call->command->site : 0;
    bool is_buffer = call->command && call->command->call == CALL_MAP_BUFFER;
    status = ot_enqueue_end(call, status);
    if (status_out)
        *status_out = status;
    if (status != CL_SUCCESS)
        return NULL;
    ot_layer_lock();
    struct object *object = ot_handles_find(&ot_objects, handle);
    if (object && !(object->flags & CL_MEM_USE_HOST_PTR)) {
        mapping.loaned_bytes = bytes;
        const struct region *region = &mapping.use.region;
        bool is_packed = object->row_pitch && !region->rank && region->run == (int64_t)bytes;
        ot_begin_loan(&mapping, is_buffer || is_packed, site);
    }
    ot_object_add_mapping(object, mapping);
    ot_layer_unlock();
    return mapping.pointer;
}

static size_t image_number(cl_mem image, cl_image_info name)
{
    size_t value = 0;
    ot_layer.next.clGetImageInfo(image, name, sizeof value, &value, NULL);
    return value;
}

static void describe_image(cl_mem image, cl_mem_object_type type, struct object *object)
{
    cl_uint levels = 0;
    ot_layer.next.clGetImageInfo(image, CL_IMAGE_NUM_MIP_LEVELS, sizeof levels, &levels, NULL);
    size_t height = image_number(image, CL_IMAGE_HEIGHT),
           depth = image_number(image, CL_IMAGE_DEPTH);
    size_t layers = image_number(image, CL_IMAGE_ARRAY_SIZE);
    object->is_array_of_rows = type == CL_MEM_OBJECT_IMAGE1D_ARRAY;
    if (object->is_array_of_rows)
        height = layers;
    else if (type == CL_MEM_OBJECT_IMAGE2D_ARRAY)
        depth = layers;
    object->pixel_bytes = image_number(image, CL_IMAGE_ELEMENT_SIZE);
    object->row_pitch = object->pixel_bytes * image_number(image, CL_IMAGE_WIDTH);
    object->slice_pitch = object->row_pitch * (height ? height : 1);
    object->bytes = (int64_t)(object->slice_pitch * (depth ? depth : 1));
    if (levels > 1)
        object->row_pitch = object->slice_pitch = 0;
}

/* An image whose rows have gaps lies otherwise than its storage says. */
static void *host_array_of(cl_mem handle, const struct object *object, bool is_buffer)
{
    void *array = NULL;
    size_t slice_pitch = is_buffer ? 0 : image_number(handle, CL_IMAGE_SLICE_PITCH);
    bool is_packed =
        is_buffer ||
        (image_number(handle, CL_IMAGE_ROW_PITCH) == object->row_pitch &&
         (!slice_pitch ||
          slice_pitch == (object->is_array_of_rows ? object->row_pitch : object->slice_pitch)));
    if (is_packed && (object->flags & CL_MEM_USE_HOST_PTR))
        ot_layer.next.clGetMemObjectInfo(handle, CL_MEM_HOST_PTR, sizeof array, &array, NULL);
    return array;
}

/* The driver describes the object, so that one function serves every way of making one. */
static cl_mem add_object(cl_mem handle, cl_mem parent_handle, call_site site)
{
    if (!handle)
        return NULL;
    struct object made = {0};
    cl_mem_object_type type = CL_MEM_OBJECT_BUFFER;
    size_t bytes = 0, offset = 0;
    ot_layer.next.clGetMemObjectInfo(handle, CL_MEM_TYPE, sizeof type, &type, NULL);
    ot_layer.next.clGetMemObjectInfo(handle, CL_MEM_FLAGS, sizeof made.flags, &made.flags, NULL);
    ot_layer.next.clGetMemObjectInfo(handle, CL_MEM_SIZE, sizeof bytes, &bytes, NULL);
    made.bytes = (int64_t)bytes;
    bool is_buffer = type == CL_MEM_OBJECT_BUFFER;
    if (!is_buffer)
        describe_image(handle, type, &made);
    else if (parent_handle)
        ot_layer.next.clGetMemObjectInfo(handle, CL_MEM_OFFSET, sizeof offset, &offset, NULL);
    const void *array = parent_handle ? NULL : host_array_of(handle, &made, is_buffer);
    bool has_packed_rows = type == CL_MEM_OBJECT_IMAGE1D_BUFFER ||
                           (type == CL_MEM_OBJECT_IMAGE2D &&
                            image_number(handle, CL_IMAGE_ROW_PITCH) == made.row_pitch);
    ot_layer_lock();
    const struct object *parent = ot_handles_find(&ot_objects, parent_handle);
    if (parent) {
        made.storage = parent->storage;
        made.storage->references++;
        made.offset = parent->offset + (int64_t)offset;
        made.flags |= parent->flags & CL_MEM_READ_ONLY;
        if (!is_buffer && !(has_packed_rows && !parent->pixel_bytes)) {
            made.bytes = parent->bytes;
            made.row_pitch = made.slice_pitch = 0;
        }
    } else {
        made.storage = ot_storage_new(is_buffer ? "buffer" : "image", (size_t)made.bytes, site);
        if (made.storage && array)
            ot_place_on_host(made.storage, array);
    }
    struct object *object = made.storage ? ot_duplicate(&made, sizeof made) : NULL;
    if (object)
        ot_handles_add(&ot_objects, handle, object);
    else
        ot_storage_drop(made.storage);
    ot_layer_unlock();
    return handle;
}

static cl_mem CL_API_CALL create_buffer(cl_context context, cl_mem_flags flags, size_t bytes,
                                        void *host, cl_int *status)
{
    return add_object(ot_layer.next.clCreateBuffer(context, flags, bytes, host, status), NULL,
                      PROGRAM_SITE);
}

static cl_mem CL_API_CALL create_buffer_with_properties(cl_context context,
                                                        const cl_mem_properties *properties,
                                                        cl_mem_flags flags, size_t bytes,
                                                        void *host, cl_int *status)
{
    return add_object(
        ot_layer.next.clCreateBufferWithProperties(context, properties, flags, bytes, host, status),
        NULL, PROGRAM_SITE);
}

static cl_mem CL_API_CALL create_sub_buffer(cl_mem parent, cl_mem_flags flags,
                                            cl_buffer_create_type type, const void *info,
                                            cl_int *status)
{
    return add_object(ot_layer.next.clCreateSubBuffer(parent, flags, type, info, status), parent,
                      PROGRAM_SITE);
}

static cl_mem CL_API_CALL create_image(cl_context context, cl_mem_flags flags,
                                       const cl_image_format *format, const cl_image_desc *shape,
                                       void *host, cl_int *status)
{
    cl_mem image = ot_layer.next.clCreateImage(context, flags, format, shape, host, status);
    return add_object(image, image ? shape->buffer : NULL, PROGRAM_SITE);
}

static cl_mem CL_API_CALL create_image_with_properties(
    cl_context context, const cl_mem_properties *properties, cl_mem_flags flags,
    const cl_image_format *format, const cl_image_desc *shape, void *host, cl_int *status)
{
    cl_mem image = ot_layer.next.clCreateImageWithProperties(context, properties, flags, format,
                                                             shape, host, status);
    return add_object(image, image ? shape->buffer : NULL, PROGRAM_SITE);
}

static cl_mem CL_API_CALL create_image_2d(cl_context context, cl_mem_flags flags,
                                          const cl_image_format *format, size_t width,
                                          size_t height, size_t pitch, void *host, cl_int *status)
{
    return add_object(
        ot_layer.next.clCreateImage2D(context, flags, format, width, height, pitch, host, status),
        NULL, PROGRAM_SITE);
}

static cl_mem CL_API_CALL create_image_3d(cl_context context, cl_mem_flags flags,
                                          const cl_image_format *format, size_t width,
                                          size_t height, size_t depth, size_t row_pitch,
                                          size_t slice_pitch, void *host, cl_int *status)
{
    return add_object(ot_layer.next.clCreateImage3D(context, flags, format, width, height, depth,
                                                    row_pitch, slice_pitch, host, status),
                      NULL, PROGRAM_SITE);
}

static cl_int CL_API_CALL retain_object(cl_mem object)
{
    ot_handles_retain(&ot_objects, object);
    return ot_layer.next.clRetainMemObject(object);
}

static cl_int CL_API_CALL release_object(cl_mem object)
{
    PAUSE_GUARD;
    ot_handles_release(&ot_objects, object);
    return ot_layer.next.clReleaseMemObject(object);
}

typedef void CL_CALLBACK destructor_function(cl_mem object, void *user);

struct destructor {
    destructor_function *function;
    void *user;
    struct storage *storage;
};

static bool see_chain(void *context, uint32_t chain, uint64_t seen, uint64_t used)
{
    (void)context, (void)seen;
    if (used > ot_shared_clock_get(ot_seen[VIEW_PLAIN], chain))
        ot_order_see_finish(ot_order_last_of_chain(chain));
    return true;
}

/* An object goes only when its commands have finished. Whole chains are taken as seen, as the
 * commands themselves are not kept. */
static void CL_CALLBACK call_destructor(cl_mem object, void *data)
{
    struct destructor destructor = *(struct destructor *)data;
    ot_free(data);
    ot_layer_lock();
    if (destructor.storage)
        ot_shared_clock_compare((struct shared_clock){0}, destructor.storage->last_uses, see_chain,
                                NULL);
    ot_storage_drop(destructor.storage);
    ot_layer_unlock();
    ot_layer_callbacks++;
    destructor.function(object, destructor.user);
    ot_layer_callbacks--;
}

static cl_int CL_API_CALL set_destructor(cl_mem handle, destructor_function *function, void *user)
{
    if (!function)
        return ot_layer.next.clSetMemObjectDestructorCallback(handle, function, user);
    struct destructor *destructor = ot_try_alloc(sizeof *destructor);
    if (!destructor)
        return CL_OUT_OF_HOST_MEMORY;
    *destructor = (struct destructor){function, user, NULL};
    cl_int status =
        ot_layer.next.clSetMemObjectDestructorCallback(handle, call_destructor, destructor);
    if (status != CL_SUCCESS) {
        ot_free(destructor);
        return status;
    }
    ot_layer_lock();
    const struct object *object = ot_handles_find(&ot_objects, handle);
    if (object) {
        destructor->storage = object->storage;
        object->storage->references++;
    }
    ot_layer_unlock();
    return status;
}

typedef void CL_CALLBACK context_function(cl_context context, void *user);

struct context_destructor {
    context_function *function;
    void *user;
};

static void CL_CALLBACK call_context_destructor(cl_context context, void *data)
{
    struct context_destructor destructor = *(struct context_destructor *)data;
    ot_free(data);
    ot_layer_lock();
    ot_order_see_context_end(context);
    ot_forget_context(context);
    ot_layer_unlock();
    ot_layer_callbacks++;
    destructor.function(context, destructor.user);
    ot_layer_callbacks--;
}

static cl_int CL_API_CALL set_context_destructor(cl_context context, context_function *function,
                                                 void *user)
{
    if (!function)
        return ot_layer.next.clSetContextDestructorCallback(context, function, user);
    struct context_destructor *destructor = ot_try_alloc(sizeof *destructor);
    if (!destructor)
        return CL_OUT_OF_HOST_MEMORY;
    *destructor = (struct context_destructor){function, user};
    cl_int status =
        ot_layer.next.clSetContextDestructorCallback(context, call_context_destructor, destructor);
    if (status != CL_SUCCESS) {
        ot_free(destructor);
        return status;
    }
    command_list ending = {0};
    ot_layer_lock();
    ot_watch_context(context, &ending);
    ot_layer_unlock();
    ot_let_go_when_ended(&ending);
    return status;
}

void ot_hook_memory(cl_icd_dispatch *table)
{
    table->clCreateBuffer = create_buffer;
    table->clCreateBufferWithProperties = create_buffer_with_properties;
    table->clCreateSubBuffer = create_sub_buffer;
    table->clCreateImage = create_image;
    table->clCreateImageWithProperties = create_image_with_properties;
    table->clCreateImage2D = create_image_2d;
    table->clCreateImage3D = create_image_3d;
    table->clRetainMemObject = retain_object;
    table->clReleaseMemObject = release_object;
    table->clSetMemObjectDestructorCallback = set_destructor;
    table->clSetContextDestructorCallback = set_context_destructor;
}
