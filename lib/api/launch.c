#include "api/launch.h"

#include "api/call.h"
#include "api/declaration.h"
#include "trace/scalar_log.h"

#include <inttypes.h>
#include <stdio.h>

static const char *const kernel_hint = "pass what the signature declares";

static bool check_scalar(const struct kernel_parameter *parameter, const struct tensor *argument,
                         const char *kernel)
{
    const char *name = parameter->name.string, *dtype = ot_dtype_name(parameter->dtype);
    if (argument->storage)
        return ot_fail_with_hint(FAIL_ARGUMENT, "pass optrace_scalar or optrace_scalar_int",
                                 "'%s' of '%s' is a scalar, but a tensor is given", name, kernel);
    if (dtype_is_float(parameter->dtype))
        return true;
    if (dtype_is_float(argument->dtype))
        return ot_fail_with_hint(FAIL_DTYPE, "pass optrace_scalar_int",
                                 "'%s' of '%s' is %s, but a float is given", name, kernel, dtype);
    int64_t value = argument->value.whole;
    if (parameter->dtype == OPTRACE_I64)
        return true;
    if (value < dtype_lowest(parameter->dtype) || value > dtype_highest(parameter->dtype))
        return ot_fail_with_hint(FAIL_ARGUMENT, "declare it as i64",
                                 "'%s' of '%s' is %s, which cannot hold %" PRId64, name, kernel,
                                 dtype, value);
    return ot_scalar_narrowed(current_context(), argument);
}

static bool check_sizes(const struct signature *signature, const struct kernel_parameter *parameter,
                        struct tensor *const *by_parameter, const struct geometry *given)
{
    const char *name = parameter->name.string, *kernel = signature->name.string;
    if (given->rank != parameter->rank)
        return ot_fail_with_hint(FAIL_SHAPE, kernel_hint,
                                 "'%s' of '%s' has the rank %d, but the shape %s is given", name,
                                 kernel, parameter->rank, SHAPE_OF(*given));
    for (int axis = 0; axis < given->rank; axis++) {
        int64_t size = parameter->sizes[axis];
        const struct named_size *named =
            size <= FIRST_NAMED_SIZE ? &signature->sizes.items[FIRST_NAMED_SIZE - size] : NULL;
        if (named)
            size = by_parameter[named->parameter]->geometry.shape[named->axis];
        if (size != ANY_SIZE && size != given->shape[axis])
            return ot_fail_with_hint(FAIL_SHAPE, kernel_hint,
                                     "axis %d of '%s' of '%s' must have the size %s%s%" PRId64
                                     ", but the shape %s is given",
                                     axis, name, kernel, named ? named->name.string : "",
                                     named ? " = " : "", size, SHAPE_OF(*given));
    }
    return true;
}

static bool check_argument(const struct signature *signature, uint32_t index,
                           struct tensor *const *by_parameter)
{
    const struct kernel_parameter *parameter = &signature->parameters.items[index];
    const struct tensor *argument = by_parameter[index];
    const char *name = parameter->name.string, *kernel = signature->name.string;
    if (parameter->role == ROLE_SCALAR)
        return check_scalar(parameter, argument, kernel);
    if (!argument->storage)
        return ot_fail_with_hint(FAIL_ARGUMENT, "optrace_full makes a tensor of a number",
                                 "'%s' of '%s' is a tensor, but a scalar is given", name, kernel);
    if (!parameter->takes_any_dtype && argument->dtype != parameter->dtype)
        return ot_fail(FAIL_DTYPE, "'%s' of '%s' is %s, but %s is given", name, kernel,
                       ot_dtype_name(parameter->dtype), ot_dtype_name(argument->dtype));
    if (parameter->role & ROLE_OUT && !tensor_is_empty(argument) &&
        ot_geometry_repeats(&argument->geometry))
        return ot_fail(FAIL_NOT_WRITABLE,
                       "'%s' of '%s' is written, but several of its elements share memory", name,
                       kernel);
    return !parameter->is_strided ||
           check_sizes(signature, parameter, by_parameter, &argument->geometry);
}

/* A packed copy would be on the device. A fake tensor may stand for one on the host. */
static bool check_on_host(const struct kernel_parameter *parameter, const struct tensor *argument,
                          const char *kernel)
{
    const struct storage *storage = argument->storage;
    if (!storage || tensor_is_empty(argument))
        return true;
    if (!storage_is_host(storage) && storage->state != STORAGE_FAKE)
        return ot_fail_with_hint(FAIL_HOST_TENSOR, "copy it to a tensor from optrace_empty_host",
                                 "'%s' of the host function '%s' is no host tensor",
                                 parameter->name.string, kernel);
    return parameter->is_strided || ot_geometry_is_row_major(&argument->geometry) ||
           ot_fail_with_hint(FAIL_HOST_TENSOR, "declare its sizes, and use its strides",
                             "'%s' of the host function '%s' is not row-major",
                             parameter->name.string, kernel);
}

static bool check_launch(const struct context *context, const struct user_kernel *kernel, int rank,
                         const int64_t *grid)
{
    const char *name = kernel->callee.name;
    if (context->ambient.is_deterministic && !kernel->signature.is_deterministic)
        return ot_fail_with_hint(FAIL_NOT_DETERMINISTIC,
                                 "if it is, end its signature with the word 'deterministic'",
                                 "'%s' is not declared deterministic", name);
    if (rank && !kernel->has_source)
        return ot_fail_with_hint(FAIL_ARGUMENT, "pass 0 and NULL",
                                 "'%s' is a call, and has no grid", name);
    if (rank > GRID_AXES)
        return ot_fail(FAIL_LIMIT, "the grid's %d axes pass the limit of %d", rank, GRID_AXES);
    return ot_check_shape(rank, grid);
}

static bool grid_is_empty(size_t rank, const int64_t *grid)
{
    for (size_t axis = 0; axis < rank; axis++)
        if (grid[axis] == 0)
            return true;
    return false;
}

struct recording {
    struct request request;
    struct launch_constants constants;
    uint32_t empty_count;
    struct tensor *operands[MAX_KERNEL_PARAMETERS], *results[MAX_KERNEL_PARAMETERS];
    struct tensor *substitutes[MAX_KERNEL_PARAMETERS]; /* by parameter; null if it needs none */
};

/* An `out` is packed too, because the elements that a kernel skips keep their values. */
static bool add_argument(struct context *context, struct recording *recording, uint32_t index,
                         const struct kernel_parameter *parameter, struct tensor *argument)
{
    const struct geometry *geometry = &argument->geometry;
    if (parameter->role & ROLE_OUT && !may_write(context, argument))
        return false;
    if (tensor_is_empty(argument)) {
        struct empty_argument *empty = &recording->constants.empties[recording->empty_count++];
        *empty = (struct empty_argument){.parameter = index, .rank = geometry->rank};
        for (int axis = 0; axis < geometry->rank; axis++)
            empty->shape[axis] = geometry->shape[axis];
        argument = recording->substitutes[index] = ot_tensor_new(context, argument->dtype, 0, NULL);
    } else if (!parameter->is_strided && !ot_geometry_is_row_major(geometry)) {
        argument = recording->substitutes[index] =
            ot_converted(context, argument, argument->dtype, geometry);
    }
    if (parameter->role != ROLE_OUT)
        recording->operands[recording->request.operand_count++] = argument;
    if (parameter->role & ROLE_OUT)
        recording->results[recording->request.result_count++] = argument;
    return argument;
}

static bool record_launch(struct context *context, struct user_kernel *kernel, int rank,
                          const int64_t *grid, struct tensor *const *by_parameter)
{
    const struct kernel_parameter *parameters = kernel->signature.parameters.items;
    uint32_t count = kernel->signature.parameters.count, added = 0;
    struct recording recording;
    recording.request = (struct request){.op = OP_LAUNCH,
                                         .is_opaque = true,
                                         .takes_any_host = kernel->host_use != HOST_USE_NONE,
                                         .operands = recording.operands,
                                         .results = recording.results,
                                         .constants = &recording.constants,
                                         .callee = &kernel->callee};
    recording.empty_count = 0;
    for (int axis = 0; axis < GRID_AXES; axis++)
        recording.constants.grid[axis] = axis < rank ? grid[axis] : 1;
    bool ok = true;
    for (; ok && added < count; added++) {
        recording.substitutes[added] = NULL;
        ok = !by_parameter[added] ||
             add_argument(context, &recording, added, &parameters[added], by_parameter[added]);
    }
    recording.request.constant_bytes =
        (uint32_t)(offsetof(struct launch_constants, empties) +
                   recording.empty_count * sizeof(struct empty_argument));
    ok = ok && context_take(context, &recording.request);
    for (uint32_t i = 0; i < added; i++) {
        struct tensor *substitute = recording.substitutes[i];
        if (ok && by_parameter[i] && parameters[i].role & ROLE_OUT &&
            kernel->host_use != HOST_USE_TRANSFER) {
            if (substitute && !tensor_is_empty(by_parameter[i]))
                ot_op_copy(context, by_parameter[i], substitute);
            count_write(context, by_parameter[i]);
        }
        ot_tensor_free(substitute);
    }
    return !ot_failed();
}

/* Transforms see the launch on its own arguments, and none of the copies that pack them. */
static __attribute__((cold)) bool record_in_transform(struct context *context,
                                                      struct user_kernel *kernel, int rank,
                                                      const int64_t *grid,
                                                      struct tensor *const *by_parameter)
{
    struct tensor *operands[MAX_KERNEL_PARAMETERS], *results[MAX_KERNEL_PARAMETERS];
    struct request request = {
        .op = OP_LAUNCH, .operands = operands, .results = results, .callee = &kernel->callee};
    for (uint32_t i = 0; i < kernel->signature.parameters.count; i++) {
        if (kernel->signature.parameters.items[i].role & ROLE_OUT)
            results[request.result_count++] = by_parameter[i];
        else if (by_parameter[i])
            operands[request.operand_count++] = by_parameter[i];
    }
    struct level *innermost = context->ambient.level;
    if (!ot_levels_see_request(context, &request))
        return false;
    context->ambient.level = NULL;
    bool ok = record_launch(context, kernel, rank, grid, by_parameter);
    context->ambient.level = innermost;
    return ok;
}

bool ot_launch(struct context *context, struct user_kernel *kernel, int rank, const int64_t *grid,
               struct tensor *const *arguments)
{
    const struct signature *signature = &kernel->signature;
    struct tensor *by_parameter[MAX_KERNEL_PARAMETERS];
    if (!check_launch(context, kernel, rank, grid))
        return false;
    for (uint32_t i = 0; i < signature->parameters.count; i++) {
        by_parameter[i] = signature->parameters.items[i].role == ROLE_LOCAL ? NULL : *arguments++;
        if (by_parameter[i] && !check_argument(signature, i, by_parameter))
            return false;
        if (by_parameter[i] && kernel->host_use == HOST_USE_ONLY &&
            !check_on_host(&signature->parameters.items[i], by_parameter[i], kernel->callee.name))
            return false;
    }
    return grid_is_empty((size_t)rank, grid) ||
           (keeps_declaration(kernel, rank, grid, by_parameter) &&
            (context->ambient.level ? record_in_transform(context, kernel, rank, grid, by_parameter)
                                    : record_launch(context, kernel, rank, grid, by_parameter)));
}

void ot_op_launch(struct context *context, struct user_kernel *kernel, int rank,
                  const int64_t *grid, int count, const optrace_tensor *arguments)
{
    struct tensor *objects[MAX_KERNEL_PARAMETERS] = {NULL};
    if (count != kernel->signature.argument_count) {
        ot_fail_with_hint(FAIL_ARGUMENT, kernel_hint, "'%s' takes %d arguments, but count is %d",
                          kernel->callee.name, kernel->signature.argument_count, count);
        return;
    }
    if (count && !ot_check_tensors(count, arguments, "arguments"))
        return;
    /* The host reaches every host tensor, so those do not choose a host function's stream. */
    if (kernel->host_use != HOST_USE_ONLY && !needs_no_placing(context) &&
        !ot_place_call(context, 1, &(struct placed_parameter){"arguments", arguments, count, true}))
        return;
    for (int i = 0; i < count; i++)
        objects[i] = handle_slot_at(arguments[i].id)->object;
    const struct launch_derivative *derivative = context->ambient.level ? kernel->derivative : NULL;
    if (derivative)
        derivative->launch(context, kernel, rank, grid, objects);
    else
        ot_launch(context, kernel, rank, grid, objects);
}

void ot_list_launch_accesses(const union op_value *launch, struct launch_accesses *accesses)
{
    const struct user_kernel *kernel = handle_slot_at(launch[0].handle)->object;
    const optrace_tensor *argument = launch[2].list.items;
    size_t reads = 0, writes = 0;
    bool runs = !grid_is_empty(launch[1].list.count, launch[1].list.items);
    for (uint32_t i = 0; runs && i < kernel->signature.parameters.count; i++) {
        enum parameter_role role = kernel->signature.parameters.items[i].role;
        if (role & ROLE_IN)
            accesses->reads[reads++] = *argument;
        if (role & ROLE_OUT)
            accesses->writes[writes++] = *argument;
        argument += role != ROLE_LOCAL;
    }
    accesses->arguments[0] = (union op_value){.string = kernel->callee.name};
    accesses->arguments[1] = (union op_value){.list = {accesses->reads, reads}};
    accesses->arguments[2] = (union op_value){.list = {accesses->writes, writes}};
    accesses->arguments[3] = (union op_value){.list = {NULL, 0}};
}

struct view_list {
    ARRAY(struct tensor *) views;
};

static bool list_views(struct view_list *list, int count, const optrace_tensor *tensors,
                       bool are_written)
{
    for (int i = 0; i < count; i++) {
        struct tensor *view = ot_handle_get(tensors[i].id, HANDLE_TENSOR, "view");
        if (!view)
            return false;
        if (tensor_is_empty(view))
            continue;
        if (are_written && (!view->storage || ot_geometry_repeats(&view->geometry)))
            return ot_fail(FAIL_NOT_WRITABLE,
                           "write %d is a scalar, or an expanded or unfolded view", i + 1);
        if (!ARRAY_PUSH(list->views, view))
            return false;
    }
    return true;
}

/* It can be checked and planned, but never runs. */
void ot_op_opaque_call(struct context *context, const char *name, int reads_count,
                       const optrace_tensor *reads, int writes_count, const optrace_tensor *writes,
                       const void *code, size_t bytes)
{
    (void)code, (void)bytes;
    struct view_list read = {0}, written = {0};
    struct user_kernel *kernel = ot_kernel_new(NULL);
    if (!kernel)
        return;
    snprintf(kernel->signature.name.string, sizeof kernel->signature.name.string, "%s", name);
    if (list_views(&read, reads_count, reads, false) &&
        list_views(&written, writes_count, writes, true))
        context_take(context, &(struct request){.op = OP_OPAQUE_CALL,
                                                .is_opaque = true,
                                                .operand_count = (int)read.views.count,
                                                .result_count = (int)written.views.count,
                                                .operands = read.views.items,
                                                .results = written.views.items,
                                                .callee = &kernel->callee});
    ARRAY_RELEASE(read.views);
    ARRAY_RELEASE(written.views);
    ot_callee_release(&kernel->callee);
}
