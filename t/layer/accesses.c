/* A scenario for each kind of access. Nothing orders the two queues: where it is right, they touch
 * neighbouring bytes or only read. */
#include "rig.h"

#include <stddef.h>
#include <time.h>

static const size_t corner[3] = {0, 0, 0}, tile[3] = {8, 4, 2};

/* The second half, or a byte more. */
static void fill_after_half(bool right, cl_mem target)
{
    size_t start = right ? HALF : HALF - 1;
    MUST(clEnqueueFillBuffer(second, target, "x", 1, start, BYTES - start, ALONE));
}

static void write_range(bool right)
{
    MUST(clEnqueueWriteBuffer(first, buffer, CL_FALSE, 0, HALF, host[0], ALONE));
    fill_after_half(right, buffer);
}

static void copy_source(bool right)
{
    MUST(clEnqueueCopyBuffer(first, buffer, new_buffer(0), 0, HALF, HALF, ALONE));
    fill_after_half(right, buffer);
}

static void copy_target(bool right)
{
    MUST(clEnqueueCopyBuffer(first, new_buffer(0), buffer, HALF, 0, HALF, ALONE));
    fill_after_half(right, buffer);
}

static void host_range(bool right)
{
    MUST(clEnqueueReadBuffer(first, buffer, CL_FALSE, 0, HALF, host[0], ALONE));
    MUST(clEnqueueWriteBuffer(second, new_buffer(0), CL_FALSE, 0, HALF, host[0] + HALF - !right,
                              ALONE));
}

/* The rows of the two tiles alternate in memory. */
static void rectangles(bool right)
{
    const size_t beside[3] = {right ? 8 : 7, 3, 1};
    MUST(clEnqueueWriteBufferRect(first, buffer, CL_FALSE, corner, corner, tile, 64, 512, 0, 0,
                                  host[0], ALONE));
    MUST(clEnqueueReadBufferRect(second, buffer, CL_FALSE, beside, corner, tile, 64, 512, 0, 0,
                                 host[1], ALONE));
}

static void host_rectangles(bool right)
{
    const size_t below[3] = {0, right ? 4 : 3, 0};
    MUST(clEnqueueReadBufferRect(first, buffer, CL_FALSE, corner, corner, tile, 0, 0, 64, 512,
                                 host[0], ALONE));
    MUST(clEnqueueReadBufferRect(second, buffer, CL_FALSE, corner, below, tile, 0, 0, 64, 512,
                                 host[0], ALONE));
}

static void copied_rectangle(bool right)
{
    const size_t last[3] = {56, 4, 6};
    MUST(clEnqueueCopyBufferRect(first, new_buffer(0), buffer, corner, last, tile, 0, 0, 64, 512,
                                 ALONE));
    MUST(clEnqueueFillBuffer(second, buffer, "x", 1, BYTES - (right ? 9 : 8), 1, ALONE));
}

static cl_mem half_of(cl_mem whole, size_t start)
{
    return clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION,
                             &(cl_buffer_region){start, HALF}, NULL);
}

static void sub_buffer(bool right)
{
    MUST(clEnqueueFillBuffer(first, half_of(buffer, HALF), "x", 1, 0, HALF, ALONE));
    MUST(clEnqueueReadBuffer(second, buffer, CL_FALSE, 0, HALF + !right, host[0], ALONE));
}

static void map(bool right)
{
    fill_after_half(right, buffer);
    cl_int status = CL_SUCCESS;
    clEnqueueMapBuffer(first, buffer, CL_TRUE, CL_MAP_READ, 0, HALF, ALONE, &status);
    MUST(status);
}

static void unmap(bool right)
{
    cl_event unmapped = NULL;
    void *mapped = clEnqueueMapBuffer(first, buffer, CL_TRUE, CL_MAP_WRITE, 0, HALF, ALONE, NULL);
    MUST(clEnqueueUnmapMemObject(first, buffer, mapped, 0, NULL, &unmapped));
    MUST(clFlush(first));
    consume(second, right ? unmapped : NULL);
}

static void mapped_memory(bool right)
{
    char *mapped = clEnqueueMapBuffer(first, new_buffer(CL_MEM_ALLOC_HOST_PTR), CL_TRUE,
                                      CL_MAP_WRITE, 0, BYTES, ALONE, NULL);
    MUST(clEnqueueReadBuffer(first, buffer, CL_FALSE, 0, HALF, mapped, ALONE));
    MUST(clEnqueueReadBuffer(second, buffer, CL_FALSE, 0, HALF, mapped + HALF - !right, ALONE));
}

static void use_and_abandon(cl_command_queue queue, cl_mem staging, void *mapped)
{
    MUST(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, BYTES, mapped, ALONE));
    MUST(clEnqueueUnmapMemObject(queue, staging, mapped, ALONE));
    MUST(clFlush(queue));
    MUST(clReleaseMemObject(staging));
    /* Any other way to wait would tell the layer. */
    nanosleep(&(struct timespec){.tv_nsec = 100000000}, NULL);
}

/* Once a staging buffer has gone, the driver may map the next one at the same address. */
static void reused_mapping(bool right)
{
    const cl_command_queue queues[] = {first, second};
    const size_t bytes = (size_t)1 << 26;
    for (int i = 0; i < 2; i++) {
        cl_mem staging = clCreateBuffer(context, CL_MEM_ALLOC_HOST_PTR, bytes, NULL, NULL);
        void *mapped =
            clEnqueueMapBuffer(queues[i], staging, CL_TRUE, CL_MAP_WRITE, 0, BYTES, ALONE, NULL);
        use_and_abandon(queues[i], staging, mapped);
    }
    if (!right)
        produce(second);
}

static cl_mem new_image(void)
{
    const cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    const cl_image_desc shape = {
        .image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 32, .image_height = 32};
    cl_mem image = clCreateImage(context, 0, &format, &shape, NULL, NULL);
    need(image != NULL);
    return image;
}

static void image(bool right)
{
    const size_t strip[3] = {16, 32, 1}, beside[3] = {right ? 16 : 15, 0, 0};
    const cl_uint colour[4] = {1, 2, 3, 4};
    cl_mem picture = new_image();
    MUST(clEnqueueFillImage(first, picture, colour, corner, strip, ALONE));
    MUST(clEnqueueReadImage(second, picture, CL_FALSE, beside, strip, 0, 0, host[0], ALONE));
}

static void image_to_buffer(bool right)
{
    const size_t strip[3] = {16, 32, 1};
    MUST(clEnqueueCopyImageToBuffer(first, new_image(), buffer, corner, strip, 0, ALONE));
    fill_after_half(right, buffer);
}

static void image_copies(bool right)
{
    const size_t top[3] = {32, 16, 1}, below[3] = {0, right ? 16 : 15, 0};
    cl_mem picture = new_image();
    MUST(clEnqueueWriteImage(first, picture, CL_FALSE, corner, top, 0, 0, host[0], ALONE));
    MUST(clEnqueueCopyImage(second, picture, new_image(), below, corner, top, ALONE));
}

static void image_map(bool right)
{
    const size_t top[3] = {32, 16, 1}, below[3] = {0, right ? 16 : 15, 0};
    size_t pitch = 0;
    cl_int status = CL_SUCCESS;
    cl_mem picture = new_image();
    MUST(clEnqueueCopyBufferToImage(first, buffer, picture, 0, corner, top, ALONE));
    clEnqueueMapImage(second, picture, CL_TRUE, CL_MAP_READ, below, top, &pitch, NULL, ALONE,
                      &status);
    MUST(status);
}

static void reused_image_mapping(bool right)
{
    const cl_command_queue queues[] = {first, second};
    const cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    const size_t side = 4096, rows[3] = {side, 2, 1};
    for (int i = 0; i < 2; i++) {
        size_t pitch = 0;
        cl_mem staging =
            clCreateImage2D(context, CL_MEM_ALLOC_HOST_PTR, &format, side, side, 0, NULL, NULL);
        need(staging != NULL);
        void *mapped = clEnqueueMapImage(queues[i], staging, CL_TRUE, CL_MAP_WRITE, corner, rows,
                                         &pitch, NULL, ALONE, NULL);
        use_and_abandon(queues[i], staging, mapped);
    }
    if (!right)
        produce(second);
}

static void upload_from_image_map(bool right)
{
    const size_t top[3] = {32, 16, 1};
    size_t pitch = 0;
    cl_mem picture = new_image();
    MUST(clEnqueueCopyBufferToImage(first, buffer, picture, 0, corner, top, ALONE));
    void *mapped = clEnqueueMapImage(first, picture, CL_FALSE, CL_MAP_READ, corner, top, &pitch,
                                     NULL, ALONE, NULL);
    need(pitch == 4 * top[0]);
    MUST(clEnqueueWriteBuffer(right ? first : second, new_buffer(0), CL_FALSE, 0, HALF, mapped,
                              ALONE));
}

static void image_on_buffer(bool right)
{
    const size_t pixels[3] = {HALF / 4, 1, 1};
    const cl_image_desc shape = {
        .image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER, .image_width = BYTES / 4, .buffer = buffer};
    cl_mem picture = clCreateImage(context, 0, &(cl_image_format){CL_RGBA, CL_UNSIGNED_INT8},
                                   &shape, NULL, NULL);
    need(picture != NULL);
    MUST(clEnqueueReadImage(first, picture, CL_FALSE, corner, pixels, 0, 0, host[0], ALONE));
    fill_after_half(right, buffer);
}

static char *new_svm(void)
{
    char *memory = clSVMAlloc(context, CL_MEM_READ_WRITE, BYTES, 0);
    need(memory != NULL);
    return memory;
}

static void svm(bool right)
{
    char *memory = new_svm();
    MUST(clEnqueueSVMMemFill(first, memory, "x", 1, HALF, ALONE));
    MUST(clEnqueueSVMMemcpy(second, CL_FALSE, host[0], memory + HALF - !right, HALF, ALONE));
}

static void svm_unmap(bool right)
{
    char *memory = new_svm();
    MUST(clEnqueueSVMMap(first, CL_TRUE, CL_MAP_WRITE, memory, HALF, ALONE));
    MUST(clEnqueueSVMUnmap(first, memory, ALONE));
    MUST(clEnqueueSVMMemFill(second, memory + HALF - !right, "x", 1, HALF, ALONE));
}

static void start(cl_kernel kernel)
{
    const size_t items = HALF / sizeof(cl_int);
    MUST(clEnqueueNDRangeKernel(first, kernel, 1, NULL, &items, NULL, ALONE));
}

static void launch(const char *name, cl_mem in, cl_mem out)
{
    cl_kernel kernel = new_kernel(name);
    MUST(clSetKernelArg(kernel, 0, sizeof(cl_mem), &in));
    MUST(clSetKernelArg(kernel, 1, sizeof(cl_mem), &out));
    start(kernel);
}

static void const_argument(bool right)
{
    launch(right ? "opaque" : "loose", buffer, new_buffer(0));
    consume(second, NULL);
}

static void read_only_buffer(bool right)
{
    buffer = new_buffer(right ? CL_MEM_READ_ONLY : CL_MEM_READ_WRITE);
    launch("loose", buffer, new_buffer(0));
    consume(second, NULL);
}

static void sub_buffer_argument(bool right)
{
    launch("strict", new_buffer(0), half_of(buffer, 0));
    fill_after_half(right, buffer);
}

static void svm_argument(bool right)
{
    char *in = new_svm(), *out = new_svm();
    cl_kernel kernel = new_kernel("strict");
    MUST(clSetKernelArgSVMPointer(kernel, 0, in));
    MUST(clSetKernelArgSVMPointer(kernel, 1, out + HALF));
    start(kernel);
    MUST(clEnqueueSVMMemcpy(second, CL_FALSE, host[0], right ? in : out, BYTES, ALONE));
}

/* A launch takes the arguments that are set at that time. */
static void cloned_kernel(bool right)
{
    cl_mem other = new_buffer(0);
    cl_kernel kernel = new_kernel("strict");
    MUST(clSetKernelArg(kernel, 0, sizeof(cl_mem), &other));
    MUST(clSetKernelArg(kernel, 1, sizeof(cl_mem), &buffer));
    cl_kernel clone = clCloneKernel(kernel, NULL);
    need(clone != NULL);
    MUST(clSetKernelArg(right ? clone : kernel, 1, sizeof(cl_mem), &other));
    start(clone);
    consume(second, NULL);
}

/* The kernel's possible write must not hide the fill's certain one. */
static void fill_then_kernel(bool right)
{
    produce(first);
    launch("opaque", new_buffer(0), buffer);
    if (right)
        MUST(clFinish(first));
    consume(second, NULL);
}

/* A call that the driver refuses touches nothing. */
static void refused_call(bool right)
{
    cl_int status = clEnqueueFillBuffer(first, buffer, "x", 1, 0, BYTES + (size_t)right, ALONE);
    MUST(status == CL_INVALID_VALUE ? CL_SUCCESS : status);
    consume(second, NULL);
}

#define POSSIBLE_RACE(name)          \
    {                                \
#name, "possible_race", name \
    }

const struct scenario access_scenarios[] = {
    RACE(write_range),
    RACE(copy_source),
    RACE(copy_target),
    RACE(host_range),
    RACE(rectangles),
    RACE(host_rectangles),
    RACE(copied_rectangle),
    RACE(sub_buffer),
    RACE(map),
    RACE(unmap),
    RACE(mapped_memory),
    RACE(reused_mapping),
    RACE(image),
    RACE(image_to_buffer),
    RACE(image_copies),
    RACE(image_map),
    RACE(reused_image_mapping),
    RACE(image_on_buffer),
    RACE(upload_from_image_map),
    RACE(svm),
    RACE(svm_unmap),
    RACE(fill_then_kernel),
    RACE(refused_call),
    POSSIBLE_RACE(const_argument),
    POSSIBLE_RACE(read_only_buffer),
    RACE(sub_buffer_argument),
    RACE(svm_argument),
    RACE(cloned_kernel),
    {0},
};
