#include "core/target.h"

struct target ot_typical_target(enum dialect_id dialect)
{
    bool is_cpu = dialect == DIALECT_OPENCL;
    return (struct target){
        .dialect = dialect,
        .loops = is_cpu ? LOOPS_CPU : LOOPS_GPU,
        .is_cpu = is_cpu,
        .has_f64 = true,
        .compute_units = is_cpu ? 8 : 80,
        .vector_lanes = 16,
        .parameter_bytes = is_cpu ? 1024 : 4096,
        .largest_buffer = INT64_MAX,
    };
}
