/* What code generation must know of a device. Planning needs this and no device. */
#ifndef OT_CORE_TARGET_H
#define OT_CORE_TARGET_H

#include <stdbool.h>
#include <stdint.h>

enum dialect_id { DIALECT_OPENCL, DIALECT_CUDA };

enum loop_style {
    LOOPS_CPU, /* groups of one work-item, which loops over explicit vectors */
    LOOPS_GPU, /* a thread per few elements, and reductions across a group */
};

/* Departures from the loop shape that the generator would choose, for tuning and for tests. */
enum loop_shape {
    LOOP_NARROW = 1,  /* half the lanes on a CPU; one element a thread on a GPU */
    LOOP_ROWS = 2,    /* lanes along the fastest axis, and no tiles */
    LOOP_COLUMNS = 4, /* lanes along another axis, and tiles of any size */
    LOOP_LARGE = 8,   /* small work runs as large work does */
    LOOP_CACHED = 16, /* nothing is fetched ahead, or stored past the cache */
};

enum { GPU_GROUP_SIZE = 256 };

/* Past the limit a loop runs once. The back end gives {0, 2}, and fails when it sees the 1. */
#define LOOP_WATCH_PARAMETER "volatile global int *ot_loop_watch"
#define LOOP_WATCH_CHECK \
    "{ int n = 0; while (n < ot_loop_watch[1]) n++; if (n < 2) ot_loop_watch[0] = 1; }"

/* What stands in place of a kernel's source, for people to read. */
enum kernel_form { KERNEL_SOURCE, KERNEL_SCHEDULE, KERNEL_LOOPS };

struct target {
    enum dialect_id dialect;
    enum loop_style loops;
    unsigned shape; /* a set of loop_shape */
    enum kernel_form form;
    bool is_cpu;
    bool has_f64;
    /* Mesa's rusticl gets `(long)an_int < constant` wrong, and with it `?:` on a widened mask. */
    bool miscompares_widened_ints;
    /* Mesa's llvmpipe ends a work-item's loops once they have run 65,535 iterations in all. Each
     * generated kernel takes LOOP_WATCH_PARAMETER last, and ends with LOOP_WATCH_CHECK. */
    bool limits_loops;
    /* PoCL compiles one kernel at a time, and starts no launch meanwhile. So another thread can
     * neither speed a build up nor hide it. Oclgrind crashes if two builds overlap. */
    bool builds_alone;
    /* Its groups run on threads that may wait for each other through memory, as PoCL's do on a CPU.
     */
    bool runs_chains;
    int compute_units;
    int vector_lanes; /* floats in a CPU's vector */
    int parameter_bytes;
    int64_t largest_buffer;
    /* Null, or loads a library of matrix products and tells whether there is one. That is slow. */
    bool (*load_library_matmul)(void);
    unsigned library_dtypes; /* a bit for each dtype of operands that it takes */
};

/* A typical device of that dialect: a CPU for OpenCL, a GPU for CUDA. */
struct target ot_typical_target(enum dialect_id dialect);

#endif
