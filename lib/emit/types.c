#include "emit/types.h"

/* A bool is 0 or -1 in an int, which is what comparing float vectors gives. */
const char *ot_kernel_type_name(optrace_dtype type)
{
    static const char *const names[DTYPE_COUNT] = DTYPE_STORED_TYPES;
    return type == OPTRACE_BOOL ? "int" : names[type];
}

const char *ot_parameter_type_name(const struct parameter *parameter)
{
    optrace_dtype dtype =
        parameter->kind == PARAMETER_BUFFER ? parameter->dtype : dtype_computed(parameter->dtype);
    return ot_kernel_type_name(dtype == OPTRACE_BOOL ? OPTRACE_U8 : dtype);
}
