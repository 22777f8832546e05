/* Parts of the derivatives of the ops along an axis. */
#include "transform/tensors.h"

#include "core/arithmetic.h"

optrace_tensor ot_op_widened(optrace_tensor a)
{
    const struct tensor *tensor = tensor_of(a);
    if (!tensor->storage || !tensor_is_float(tensor))
        return optrace_cast(a, OPTRACE_F32);
    return dtype_is_encoded(tensor->dtype) ? optrace_cast(a, dtype_computed(tensor->dtype))
                                           : optrace_alias(a);
}

optrace_tensor ot_op_deviations(optrace_tensor a, int axis)
{
    a = ot_widened(a);
    return optrace_sub(a, optrace_mean(a, axis));
}

optrace_tensor ot_op_degrees_of_freedom(optrace_tensor a, int axis, int correction)
{
    int64_t length = geometry_of(a)->rank ? optrace_size(a, axis) : 1;
    return optrace_scalar((double)max_i64(length - correction, 0));
}
