/* The commands that move the bytes of buffers. */
#include "objects.h"

static cl_int CL_API_CALL read_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks,
                                      size_t offset, size_t bytes, void *host, cl_uint count,
                                      const cl_event *waits, cl_event *event)
{
    struct enqueue call;
    ot_enqueue_begin(&call, CALL_READ_BUFFER, PROGRAM_SITE, queue, count, waits, event);
    ot_use_buffer(&call, buffer, ot_range(offset, bytes), READS);
    ot_use_host(&call, host, ot_range(0, bytes), WRITES);
    ot_enqueue_ready(&call, blocks);
    return ot_enqueue_end(&call,
                          ot_layer.next.clEnqueueReadBuffer(queue, buffer, CL_FALSE, offset, bytes,
                                                            host, WAITS_AND_EVENT(call)));
}

static cl_int CL_API_CALL write_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks,
                                       size_t offset, size_t bytes, const void *host, cl_uint count,
                                       const cl_event *waits, cl_event *event)
{
    struct enqueue call;
    ot_enqueue_begin(&call, CALL_WRITE_BUFFER, PROGRAM_SITE, queue, count, waits, event);
    ot_use_buffer(&call, buffer, ot_range(offset, bytes), WRITES);
    ot_use_host(&call, host, ot_range(0, bytes), READS);
    ot_enqueue_ready(&call, blocks);
    return ot_enqueue_end(&call,
                          ot_layer.next.clEnqueueWriteBuffer(queue, buffer, CL_FALSE, offset, bytes,
                                                             host, WAITS_AND_EVENT(call)));
}

static cl_int CL_API_CALL copy_buffer(cl_command_queue queue, cl_mem from, cl_mem to,
                                      size_t from_offset, size_t to_offset, size_t bytes,
                                      cl_uint count, const cl_event *waits, cl_event *event)
{
    struct enqueue call;
    ot_enqueue_begin(&call, CALL_COPY_BUFFER, PROGRAM_SITE, queue, count, waits, event);
    ot_use_buffer(&call, from, ot_range(from_offset, bytes), READS);
    ot_use_buffer(&call, to, ot_range(to_offset, bytes), WRITES);
    ot_enqueue_ready(&call, CL_FALSE);
    return ot_enqueue_end(&call,
                          ot_layer.next.clEnqueueCopyBuffer(queue, from, to, from_offset, to_offset,
                                                            bytes, WAITS_AND_EVENT(call)));
}

static cl_int CL_API_CALL fill_buffer(cl_command_queue queue, cl_mem buffer, const void *pattern,
                                      size_t pattern_bytes, size_t offset, size_t bytes,
                                      cl_uint count, const cl_event *waits, cl_event *event)
{
    struct enqueue call;
    ot_enqueue_begin(&call, CALL_FILL_BUFFER, PROGRAM_SITE, queue, count, waits, event);
    ot_enqueue_load(&call, pattern, pattern_bytes);
    ot_use_buffer(&call, buffer, ot_range(offset, bytes), WRITES);
    ot_enqueue_ready(&call, CL_FALSE);
    return ot_enqueue_end(&call,
                          ot_layer.next.clEnqueueFillBuffer(queue, buffer, pattern, pattern_bytes,
                                                            offset, bytes, WAITS_AND_EVENT(call)));
}

static cl_int CL_API_CALL read_rect(cl_command_queue queue, cl_mem buffer, cl_bool blocks,
                                    const size_t *origin, const size_t *host_origin,
                                    const size_t *extent, size_t row, size_t slice, size_t host_row,
                                    size_t host_slice, void *host, cl_uint count,
                                    const cl_event *waits, cl_event *event)
{
    struct enqueue call;
    ot_enqueue_begin(&call, CALL_READ_RECT, PROGRAM_SITE, queue, count, waits, event);
    ot_use_buffer(&call, buffer, ot_box(origin, extent, row, slice), READS);
    ot_use_host(&call, host, ot_box(host_origin, extent, host_row, host_slice), WRITES);
    ot_enqueue_ready(&call, blocks);
    return ot_enqueue_end(&call, ot_layer.next.clEnqueueReadBufferRect(
                                     queue, buffer, CL_FALSE, origin, host_origin, extent, row,
                                     slice, host_row, host_slice, host, WAITS_AND_EVENT(call)));
}

static cl_int CL_API_CALL write_rect(cl_command_queue queue, cl_mem buffer, cl_bool blocks,
                                     const size_t *origin, const size_t *host_origin,
                                     const size_t *extent, size_t row, size_t slice,
                                     size_t host_row, size_t host_slice, const void *host,
                                     cl_uint count, const cl_event *waits, cl_event *event)
{
    struct enqueue call;
    ot_enqueue_begin(&call, CALL_WRITE_RECT, PROGRAM_SITE, queue, count, waits, event);
    ot_use_buffer(&call, buffer, ot_box(origin, extent, row, slice), WRITES);
    ot_use_host(&call, host, ot_box(host_origin, extent, host_row, host_slice), READS);
    ot_enqueue_ready(&call, blocks);
    return ot_enqueue_end(&call, ot_layer.next.clEnqueueWriteBufferRect(
                                     queue, buffer, CL_FALSE, origin, host_origin, extent, row,
                                     slice, host_row, host_slice, host, WAITS_AND_EVENT(call)));
}

static cl_int CL_API_CALL copy_rect(cl_command_queue queue, cl_mem from, cl_mem to,
                                    const size_t *from_origin, const size_t *to_origin,
                                    const size_t *extent, size_t from_row, size_t from_slice,
                                    size_t to_row, size_t to_slice, cl_uint count,
                                    const cl_event *waits, cl_event *event)
{
    struct enqueue call;
    ot_enqueue_begin(&call, CALL_COPY_RECT, PROGRAM_SITE, queue, count, waits, event);
    ot_use_buffer(&call, from, ot_box(from_origin, extent, from_row, from_slice), READS);
    ot_use_buffer(&call, to, ot_box(to_origin, extent, to_row, to_slice), WRITES);
    ot_enqueue_ready(&call, CL_FALSE);
    return ot_enqueue_end(&call, ot_layer.next.clEnqueueCopyBufferRect(
                                     queue, from, to, from_origin, to_origin, extent, from_row,
                                     from_slice, to_row, to_slice, WAITS_AND_EVENT(call)));
}

/* It moves memory without changing it, so it only carries order. */
static cl_int CL_API_CALL migrate(cl_command_queue queue, cl_uint object_count,
                                  const cl_mem *objects, cl_mem_migration_flags flags,
                                  cl_uint count, const cl_event *waits, cl_event *event)
{
    struct enqueue call;
    ot_enqueue_begin(&call, CALL_MIGRATE, PROGRAM_SITE, queue, count, waits, event);
    ot_enqueue_ready(&call, CL_FALSE);
    return ot_enqueue_end(&call, ot_layer.next.clEnqueueMigrateMemObjects(
                                     queue, object_count, objects, flags, WAITS_AND_EVENT(call)));
}

static void *CL_API_CALL map_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks,
                                    cl_map_flags flags, size_t offset, size_t bytes, cl_uint count,
                                    const cl_event *waits, cl_event *event, cl_int *status_out)
{
    struct enqueue call;
    ot_enqueue_begin(&call, CALL_MAP_BUFFER, PROGRAM_SITE, queue, count, waits, event);
    struct use use = ot_use_of(ot_handles_find(&ot_objects, buffer), ot_range(offset, bytes),
                               map_direction(flags));
    uint32_t number = ot_use_to_map(&call, &use);
    ot_enqueue_ready(&call, blocks);
    cl_int status = CL_SUCCESS;
    void *pointer = ot_layer.next.clEnqueueMapBuffer(queue, buffer, CL_FALSE, flags, offset, bytes,
                                                     WAITS_AND_EVENT(call), &status);
    ot_await_map(&call, use, pointer);
    return ot_end_map(&call, buffer, (struct mapping){pointer, use, number, 0}, bytes, status,
                      status_out);
}

static cl_int CL_API_CALL unmap(cl_command_queue queue, cl_mem object, void *pointer, cl_uint count,
                                const cl_event *waits, cl_event *event)
{
    struct enqueue call;
    ot_enqueue_begin(&call, CALL_UNMAP, PROGRAM_SITE, queue, count, waits, event);
    ot_use_mapping(&call, ot_handles_find(&ot_objects, object), pointer);
    ot_enqueue_ready(&call, CL_FALSE);
    cl_int status =
        ot_layer.next.clEnqueueUnmapMemObject(queue, object, pointer, WAITS_AND_EVENT(call));
    ot_layer_lock();
    if (status == CL_SUCCESS)
        ot_object_remove_mapping(ot_handles_find(&ot_objects, object), pointer);
    ot_layer_unlock();
    return ot_enqueue_end(&call, status);
}

void ot_hook_transfers(cl_icd_dispatch *table)
{
    table->clEnqueueReadBuffer = read_buffer;
    table->clEnqueueWriteBuffer = write_buffer;
    table->clEnqueueCopyBuffer = copy_buffer;
    table->clEnqueueFillBuffer = fill_buffer;
    table->clEnqueueReadBufferRect = read_rect;
    table->clEnqueueWriteBufferRect = write_rect;
    table->clEnqueueCopyBufferRect = copy_rect;
    table->clEnqueueMigrateMemObjects = migrate;
    table->clEnqueueMapBuffer = map_buffer;
    table->clEnqueueUnmapMemObject = unmap;
}
