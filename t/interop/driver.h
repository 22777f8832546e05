/* A program's own calls to the driver of the device under test, and the library's calls that take
 * or give that driver's objects. Buffers hold floats. */
#ifndef T_INTEROP_DRIVER_H
#define T_INTEROP_DRIVER_H

#include "conformance/support.h"

enum { VECTOR_BYTES = LENGTH * sizeof(float) };

/* LENGTH floats of a buffer, from an offset in bytes. */
struct stretch {
    void *buffer;
    size_t offset;
};

struct driver {
    const char *name;
    /* Later objects are of the library's context, or of a new one. */
    void *(*use_context)(bool is_new);

    void *(*queue_new)(void);
    void (*queue_free)(void *queue);
    void *(*buffer_new)(size_t bytes);
    void (*buffer_free)(void *buffer);
    void (*put)(void *queue, struct stretch to, float value); /* it does not wait */
    void (*get)(void *queue, struct stretch from, float *values);
    void *(*record)(void *queue);
    void (*event_free)(void *event);
    void (*wait)(void *queue, void *event);
    void *(*hold)(void *queue);
    void (*let_go)(void *gate);

    const char *(*wrap_context)(void *context);
    optrace_stream (*wrap_queue)(void *queue);
    optrace_event (*wrap_event)(void *event);
    optrace_tensor (*wrap)(struct stretch memory, optrace_dtype dtype, int rank,
                           const int64_t *shape);
    void *(*lend_queue)(optrace_stream stream);
    void *(*lend_event)(optrace_event event);
    struct stretch (*lend)(optrace_tensor t, optrace_access access);
};

extern const struct driver opencl_driver, cuda_driver, *driver;

/* Opens the device as start_on_device does, and sets `driver`. */
void start_with_driver(void);
/* Whether the program's own read finds that value all over. */
bool stretch_holds(void *queue, struct stretch memory, float value);
optrace_tensor wrap_vector(void *buffer, size_t offset);
/* Holds the queue back for a moment, so that whatever fails to wait for it comes first. */
void delay_queue(void *queue);
/* Waits until every delay is over. */
void end_delays(void);

#endif
