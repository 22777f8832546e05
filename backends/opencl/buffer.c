/* Device memory. A CPU's is the host's, and we place it ourselves: a load stalls behind a recent
 * store whose address has the same low 12 bits, which can double a kernel's time unless all its
 * buffers start at the same place in a page. */
#include "opencl.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { PAGE_BYTES = 4096, HUGE_PAGE_BYTES = 2 << 20 };

_Atomic uint64_t ot_opencl_buffer_epoch;

static void *allocate_pages(size_t bytes)
{
    bool is_huge = bytes >= 2 * (size_t)HUGE_PAGE_BYTES;
    void *pages = NULL;
    if (posix_memalign(&pages, is_huge ? HUGE_PAGE_BYTES : PAGE_BYTES, bytes) != 0)
        return NULL;
#ifdef MADV_HUGEPAGE
    if (is_huge)
        madvise(pages, bytes, MADV_HUGEPAGE);
#endif
    return pages;
}

static void CL_CALLBACK free_pages(cl_mem memory, void *pages)
{
    (void)memory;
    free(pages);
}

cl_mem ot_opencl_create_buffer(struct device *device, cl_mem_flags flags, size_t bytes, void *host)
{
    cl_int status;
    cl_mem memory = clCreateBuffer(opencl_device(device)->context, CL_MEM_READ_WRITE | flags, bytes,
                                   host, &status);
    return opencl_ok(status, "clCreateBuffer") ? memory : NULL;
}

struct backend_buffer *ot_opencl_buffer_in_pages(struct device *device, size_t bytes, void **pages)
{
    *pages = allocate_pages(bytes);
    if (!*pages) {
        ot_fail(FAIL_DEVICE_MEMORY, "the host has no room for a buffer of %zu bytes", bytes);
        return NULL;
    }
    cl_mem memory = ot_opencl_create_buffer(device, CL_MEM_USE_HOST_PTR, bytes, *pages);
    if (memory && OPENCL(clSetMemObjectDestructorCallback, memory, free_pages, *pages))
        return (struct backend_buffer *)memory;
    if (memory)
        clReleaseMemObject(memory);
    free(*pages);
    return NULL;
}

struct backend_buffer *ot_opencl_buffer_new(struct device *device, size_t bytes)
{
    void *pages;
    return device->target.is_cpu && bytes >= PAGE_BYTES
               ? ot_opencl_buffer_in_pages(device, bytes, &pages)
               : (struct backend_buffer *)ot_opencl_create_buffer(device, 0, bytes, NULL);
}

void ot_opencl_buffer_release(struct device *device, struct backend_buffer *buffer)
{
    (void)device;
    ot_opencl_buffer_epoch++;
    clReleaseMemObject((cl_mem)buffer);
}
