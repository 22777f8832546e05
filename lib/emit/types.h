/* The names of types in kernel text. */
#ifndef OT_EMIT_TYPES_H
#define OT_EMIT_TYPES_H

#include "loops/loops.h"

const char *ot_kernel_type_name(optrace_dtype type);
const char *ot_parameter_type_name(const struct parameter *parameter);

#endif
