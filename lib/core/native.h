/* What a back end tells of the objects of its driver that a program has made itself. */
#ifndef OT_CORE_NATIVE_H
#define OT_CORE_NATIVE_H

#include <stdbool.h>
#include <stddef.h>

enum native_kind { NATIVE_CONTEXT, NATIVE_QUEUE, NATIVE_EVENT, NATIVE_MEMORY };

/* Where an object lives. What it does not tell is null or -1, and then any will do. */
struct native_home {
    void *context, *device;
    int ordinal;
};

/* What the flags of the program's buffer may forbid. A copy to or from the host is the host's use.
 */
enum memory_use { USE_KERNEL_READ, USE_KERNEL_WRITE, USE_HOST_READ, USE_HOST_WRITE, MEMORY_USES };

struct native_object {
    enum native_kind kind;
    void *handle;
    struct native_home home;

    /* For memory: the whole allocation, and the part of it that the handle names. */
    void *whole;
    size_t whole_bytes, offset, bytes;
    unsigned forbidden; /* a bit for each memory_use */
};

/* Host memory that a device can copy to and from while the host goes on. */
struct host_memory {
    unsigned char *address;
    struct backend_buffer *buffer; /* for kernels; null if they cannot reach it */
    void *pinning;                 /* the back end's; null if the memory is the program's */
};

#endif
