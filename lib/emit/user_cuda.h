/* What a user's kernel needs around it in CUDA C: headers, launch bounds and shared memory. */
#ifndef OT_EMIT_USER_CUDA_H
#define OT_EMIT_USER_CUDA_H

#include "core/text.h"
#include "kernel/signature.h"

/* Includes the headers whose names the source uses and does not declare itself. */
void ot_print_implied_includes(const char *source, struct text *out);
/* Keeps the compiler within the registers that a declared group has, unless the source does. */
void ot_print_launch_bounds(const struct signature *signature, const char *source,
                            struct text *out);

static inline int64_t local_bytes(const struct kernel_parameter *parameter)
{
    return parameter->sizes[0] * dtype_bytes(parameter->dtype);
}

/* The locals lie one after another in a launch's shared memory, which alone may pass 48 KiB. */
uint32_t ot_shared_offset(const struct signature *signature, uint32_t parameter);
uint32_t ot_shared_bytes(const struct signature *signature);

#endif
