/* The commands that move the pixels of images. */
#include "objects.h"

static struct use use_of_pixels(cl_mem handle, const size_t *origin, const size_t *extent,
                                enum direction direction)
{
    const struct object *image = ot_handles_find(&ot_objects, handle);
    if (!image || !origin || !extent)
        return (struct use){0};
    if (!image->row_pitch) {
        struct use use = ot_use_of(image, ot_range(0, (size_t)image->bytes), direction);
        use.assumption = ASSUMES_LAYOUT;
        return use;
    }
    const size_t first[] = {origin[0] * image->pixel_bytes, origin[1], origin[2]};
    const size_t bytes[] = {extent[0] * image->pixel_bytes, extent[1], extent[2]};
    return ot_use_of(image, ot_box(first, bytes, image->row_pitch, image->slice_pitch), direction);
}

static void use_image(struct enqueue *call, cl_mem image, const size_t *origin,
                      const size_t *extent, enum direction direction)
{
    struct use use = use_of_pixels(image, origin, extent, direction);
    ot_enqueue_use(call, &use);
}

/* Where the pixels lie outside the image: on the host, or in a buffer from an offset. */
static struct region outside(cl_mem handle, size_t offset, const size_t *extent, size_t row,
                             size_t slice)
{
    const struct object *image = ot_handles_find(&ot_objects, handle);
    if (!image || !extent)
        return (struct region){0};
    const size_t bytes[] = {extent[0] * image->pixel_bytes, extent[1], extent[2]};
    /* Drivers differ on which pitch steps through an array of rows. */
    if (image->is_array_of_rows && slice && slice != (row ? row : bytes[0]))
        return ot_range(offset, bytes[0]);
    return ot_box((const size_t[]){offset, 0, 0}, bytes, row, slice);
}

static cl_int CL_API_CALL read_image(cl_command_queue queue, cl_mem image, cl_bool blocks,
                                     const size_t *origin, const size_t *extent, size_t row,
                                     size_t slice, void *host, cl_uint count, const cl_event *waits,
                                     cl_event *event)
{
    struct enqueue call;
    ot_enqueue_begin(&call, CALL_READ_IMAGE, PROGRAM_SITE, queue, count, waits, event);
    use_image(&call, image, origin, extent, READS);
    ot_use_host(&call, host, outside(image, 0, extent, row, slice), WRITES);
    ot_enqueue_ready(&call, blocks);
    return ot_enqueue_end(&call, ot_layer.next.clEnqueueReadImage(queue, image, CL_FALSE, origin,
                                                                  extent, row, slice, host,
                                                                  WAITS_AND_EVENT(call)));
}

static cl_int CL_API_CALL write_image(cl_command_queue queue, cl_mem image, cl_bool blocks,
                                      const size_t *origin, const size_t *extent, size_t row,
                                      size_t slice, const void *host, cl_uint count,
                                      const cl_event *waits, cl_event *event)
{
    struct enqueue call;
    ot_enqueue_begin(&call, CALL_WRITE_IMAGE, PROGRAM_SITE, queue, count, waits, event);
    use_image(&call, image, origin, extent, WRITES);
    ot_use_host(&call, host, outside(image, 0, extent, row, slice), READS);
    ot_enqueue_ready(&call, blocks);
    return ot_enqueue_end(&call, ot_layer.next.clEnqueueWriteImage(queue, image, CL_FALSE, origin,
                                                                   extent, row, slice, host,
                                                                   WAITS_AND_EVENT(call)));
}

static cl_int CL_API_CALL copy_image(cl_command_queue queue, cl_mem from, cl_mem to,
                                     const size_t *from_origin, const size_t *to_origin,
                                     const size_t *extent, cl_uint count, const cl_event *waits,
                                     cl_event *event)
{
    struct enqueue call;
    ot_enqueue_begin(&call, CALL_COPY_IMAGE, PROGRAM_SITE, queue, count, waits, event);
    use_image(&call, from, from_origin, extent, READS);
    use_image(&call, to, to_origin, extent, WRITES);
    ot_enqueue_ready(&call, CL_FALSE);
    return ot_enqueue_end(&call,
                          ot_layer.next.clEnqueueCopyImage(queue, from, to, from_origin, to_origin,
                                                           extent, WAITS_AND_EVENT(call)));
}

static cl_int CL_API_CALL fill_image(cl_command_queue queue, cl_mem image, const void *colour,
                                     const size_t origin[3], const size_t extent[3], cl_uint count,
                                     const cl_event *waits, cl_event *event)
{
    struct enqueue call;
    ot_enqueue_begin(&call, CALL_FILL_IMAGE, PROGRAM_SITE, queue, count, waits, event);
    ot_enqueue_load(&call, colour, sizeof(cl_float)); /* a depth image's has only one channel */
    use_image(&call, image, origin, extent, WRITES);
    ot_enqueue_ready(&call, CL_FALSE);
    return ot_enqueue_end(&call, ot_layer.next.clEnqueueFillImage(queue, image, colour, origin,
                                                                  extent, WAITS_AND_EVENT(call)));
}

static cl_int CL_API_CALL image_to_buffer(cl_command_queue queue, cl_mem image, cl_mem buffer,
                                          const size_t *origin, const size_t *extent, size_t offset,
                                          cl_uint count, const cl_event *waits, cl_event *event)
{
    struct enqueue call;
    ot_enqueue_begin(&call, CALL_IMAGE_TO_BUFFER, PROGRAM_SITE, queue, count, waits, event);
    use_image(&call, image, origin, extent, READS);
    ot_use_buffer(&call, buffer, outside(image, offset, extent, 0, 0), WRITES);
    ot_enqueue_ready(&call, CL_FALSE);
    return ot_enqueue_end(&call, ot_layer.next.clEnqueueCopyImageToBuffer(queue, image, buffer,
                                                                          origin, extent, offset,
                                                                          WAITS_AND_EVENT(call)));
}

static cl_int CL_API_CALL buffer_to_image(cl_command_queue queue, cl_mem buffer, cl_mem image,
                                          size_t offset, const size_t *origin, const size_t *extent,
                                          cl_uint count, const cl_event *waits, cl_event *event)
{
    struct enqueue call;
    ot_enqueue_begin(&call, CALL_BUFFER_TO_IMAGE, PROGRAM_SITE, queue, count, waits, event);
    ot_use_buffer(&call, buffer, outside(image, offset, extent, 0, 0), READS);
    use_image(&call, image, origin, extent, WRITES);
    ot_enqueue_ready(&call, CL_FALSE);
    return ot_enqueue_end(&call, ot_layer.next.clEnqueueCopyBufferToImage(queue, buffer, image,
                                                                          offset, origin, extent,
                                                                          WAITS_AND_EVENT(call)));
}

static void *CL_API_CALL map_image(cl_command_queue queue, cl_mem image, cl_bool blocks,
                                   cl_map_flags flags, const size_t *origin, const size_t *extent,
                                   size_t *row, size_t *slice, cl_uint count, const cl_event *waits,
                                   cl_event *event, cl_int *status_out)
{
    struct enqueue call;
    ot_enqueue_begin(&call, CALL_MAP_IMAGE, PROGRAM_SITE, queue, count, waits, event);
    struct use use = use_of_pixels(image, origin, extent, map_direction(flags));
    uint32_t number = ot_use_to_map(&call, &use);
    const struct object *object = ot_handles_find(&ot_objects, image);
    size_t pixel_bytes = object ? object->pixel_bytes : 0,
           packed_row = object ? object->row_pitch : 0;
    ot_enqueue_ready(&call, blocks);
    cl_int status = CL_SUCCESS;
    void *pointer = ot_layer.next.clEnqueueMapImage(queue, image, CL_FALSE, flags, origin, extent,
                                                    row, slice, WAITS_AND_EVENT(call), &status);
    size_t bytes = 0;
    if (status == CL_SUCCESS) {
        bytes = extent[2] > 1 && slice ? *slice * extent[2] : *row * extent[1];
        struct use awaited = use;
        /* Only the first row is sure to lie as it does in the storage. */
        if (*row != packed_row || (slice && *slice))
            awaited.region = ot_range((size_t)use.region.offset, extent[0] * pixel_bytes);
        ot_await_map(&call, awaited, pointer);
    }
    return ot_end_map(&call, image, (struct mapping){pointer, use, number, 0}, bytes, status,
                      status_out);
}

void ot_hook_images(cl_icd_dispatch *table)
{
    table->clEnqueueReadImage = read_image;
    table->clEnqueueWriteImage = write_image;
    table->clEnqueueCopyImage = copy_image;
    table->clEnqueueFillImage = fill_image;
    table->clEnqueueCopyImageToBuffer = image_to_buffer;
    table->clEnqueueCopyBufferToImage = buffer_to_image;
    table->clEnqueueMapImage = map_image;
}
