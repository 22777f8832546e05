/* Device memory. A CPU's is the host's, and we place it ourselves: a load stalls behind a recent
 * store whose address has the same low 12 bits, which can double a kernel's time unless all its
 * buffers start at the same place in a page. */
#include "opencl.h"

#include "core/latch.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE_BYTES = 4096, MIN_MAPPED_BYTES = 32 << 10, HUGE_PAGE_BYTES = 2 << 20 };
enum { MIN_CARVED_BYTES = 256 << 10, MAX_CARVED_BYTES = 12 << 20, RESERVE_BYTES = 48 << 20 };

_Atomic uint64_t ot_opencl_buffer_epoch;

struct pages {
    void *start;
    size_t mapped_bytes; /* 0 if they are from malloc */
};

/* malloc keeps what is freed for later use, and a tensor that has grown does not fit there. */
static void *map_pages(size_t bytes, size_t alignment, struct pages *pages)
{
    pages->mapped_bytes = bytes + alignment - PAGE_BYTES;
    pages->start =
        mmap(NULL, pages->mapped_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages->start == MAP_FAILED)
        return NULL;
    void *aligned = (char *)pages->start + -(uintptr_t)pages->start % alignment;
#ifdef MADV_HUGEPAGE
    if (alignment == HUGE_PAGE_BYTES)
        madvise(aligned, bytes, MADV_HUGEPAGE);
#endif
    return aligned;
}

/* Buffers of a few megabytes, such as a model's matrices, lie side by side, so that they share huge
 * pages. Touching those for the first time is several times faster. Each is still unmapped alone.
 */
static void *carve_pages(size_t bytes, struct pages *pages)
{
    static struct latch latch;
    static char *next, *end;
    size_t page = (size_t)getpagesize();
    pages->mapped_bytes = (bytes + page - 1) / page * page;
    latch_take(&latch);
    if (!next || (size_t)(end - next) < pages->mapped_bytes) {
        if (next != end)
            munmap(next, (size_t)(end - next));
        struct pages reserve;
        next = map_pages(RESERVE_BYTES, HUGE_PAGE_BYTES, &reserve);
        end = next ? (char *)reserve.start + reserve.mapped_bytes : NULL;
        if (next && next != reserve.start)
            munmap(reserve.start, (size_t)(next - (char *)reserve.start));
    }
    pages->start = next;
    next = next ? next + pages->mapped_bytes : NULL;
    latch_drop(&latch);
    return pages->start;
}

static void *allocate_pages(size_t bytes, struct pages *pages)
{
    if (bytes >= MIN_CARVED_BYTES && bytes <= MAX_CARVED_BYTES && carve_pages(bytes, pages))
        return pages->start;
    if (bytes >= MIN_MAPPED_BYTES)
        return map_pages(bytes, bytes > MAX_CARVED_BYTES ? HUGE_PAGE_BYTES : PAGE_BYTES, pages);
    return posix_memalign(&pages->start, PAGE_BYTES, bytes) == 0 ? pages->start : NULL;
}

static void CL_CALLBACK free_pages(cl_mem memory, void *argument)
{
    (void)memory;
    struct pages *pages = argument;
    if (pages->mapped_bytes)
        munmap(pages->start, pages->mapped_bytes);
    else
        free(pages->start);
    ot_free(pages);
}

cl_mem ot_opencl_create_buffer(struct device *device, cl_mem_flags flags, size_t bytes, void *host)
{
    cl_int status;
    cl_mem memory = clCreateBuffer(opencl_device(device)->context, CL_MEM_READ_WRITE | flags, bytes,
                                   host, &status);
    return opencl_ok(status, "clCreateBuffer") ? memory : NULL;
}

struct backend_buffer *ot_opencl_buffer_in_pages(struct device *device, size_t bytes,
                                                 void **address)
{
    struct pages *pages = ot_alloc_zeroed(1, sizeof *pages);
    *address = pages ? allocate_pages(bytes, pages) : NULL;
    if (!*address) {
        ot_free(pages);
        ot_fail(FAIL_DEVICE_MEMORY, "the host has no room for a buffer of %zu bytes", bytes);
        return NULL;
    }
    cl_mem memory = ot_opencl_create_buffer(device, CL_MEM_USE_HOST_PTR, bytes, *address);
    if (memory && OPENCL(clSetMemObjectDestructorCallback, memory, free_pages, pages))
        return (struct backend_buffer *)memory;
    if (memory)
        clReleaseMemObject(memory);
    free_pages(NULL, pages);
    return NULL;
}

struct backend_buffer *ot_opencl_buffer_new(struct device *device, size_t bytes)
{
    void *pages;
    return device->target.is_cpu && !opencl_device(device)->destroys_early && bytes >= PAGE_BYTES
               ? ot_opencl_buffer_in_pages(device, bytes, &pages)
               : (struct backend_buffer *)ot_opencl_create_buffer(device, 0, bytes, NULL);
}

void ot_opencl_buffer_release(struct device *device, struct backend_buffer *buffer)
{
    (void)device;
    ot_opencl_buffer_epoch++;
    clReleaseMemObject((cl_mem)buffer);
}
