/* What code generation must know of a device. It is plain data, so planning needs no device. */
#ifndef OT_CORE_TARGET_H
#define OT_CORE_TARGET_H

#include <stdbool.h>
#include <stdint.h>

enum dialect_id { DIALECT_OPENCL, DIALECT_CUDA };

enum loop_style {
    LOOPS_CPU, /* groups of one work-item, which loops over explicit vectors */
    LOOPS_GPU, /* a thread per few elements, and reductions across a group */
};

enum { GPU_GROUP_SIZE = 256 };

struct target {
    enum dialect_id dialect;
    enum loop_style loops;
    bool is_cpu;
    bool has_f64;
    bool has_library_matmul;
    int compute_units;
    int vector_lanes; /* floats in a CPU's vector */
    int parameter_bytes;
    int64_t largest_buffer;
};

/* A typical device of that dialect: a CPU for OpenCL, a GPU for CUDA. */
struct target ot_typical_target(enum dialect_id dialect);

#endif
