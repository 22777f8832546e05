/* What the small OpenCL programs of these tests start from. They know nothing of liboptrace. */
#ifndef T_LAYER_RIG_H
#define T_LAYER_RIG_H

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>

#include "support/sanitizer.h"

#include <dlfcn.h>
#include <stdbool.h>

enum { BYTES = 4096, HALF = BYTES / 2, EXIT_SKIP = 77 };

/* The end of a call that has no wait list and gives no event. */
#define ALONE 0, NULL, NULL
#define MUST(call) must(call, #call)

extern cl_device_id device;
extern cl_context context;
extern cl_command_queue first, second; /* in order */
extern cl_mem buffer;
extern char host[2][BYTES];

/* These end the program: with EXIT_SKIP if the device lacks something. */
void must(cl_int status, const char *call);
void need(bool is_there);
void need_protection_keys(void);
void open_rig(void);
cl_command_queue new_queue(cl_command_queue_properties properties);
cl_mem new_buffer(cl_mem_flags flags);
/* Of (const int *in, int *out), or for "loose", (int *in, int *out). Both set out = in + 1. */
cl_kernel new_kernel(const char *name);
/* One writes all of the buffer, and the other reads it. Neither blocks; both flush. */
cl_event produce(cl_command_queue queue);
cl_event consume(cl_command_queue queue, cl_event awaited);

/* With `right` it has no fault; without, it has a finding of that kind. */
struct scenario {
    const char *name, *kind;
    void (*run)(bool right);
};

#define RACE(name)          \
    {                       \
#name, "race", name \
    }

/* Each ends with a null name. */
extern const struct scenario order_scenarios[], access_scenarios[], host_scenarios[];

#endif
