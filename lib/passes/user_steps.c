#include "passes/user_steps.h"

#include "core/arithmetic.h"
#include "core/diagnostic.h"
#include "core/hash_table.h"
#include "kernel/cuda_source.h"
#include "kernel/user_source.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* The key forgets the stride of an axis of length 1, but a library may check it. */
static void fill_in_strides(struct geometry *geometry)
{
    for (int axis = geometry->rank; axis-- > 0;)
        if (geometry->shape[axis] <= 1)
            geometry->strides[axis] =
                axis + 1 == geometry->rank
                    ? 1
                    : max_i64(1, geometry->strides[axis + 1] * geometry->shape[axis + 1]);
}

static struct plan_argument describe_argument(const struct compilation *compilation,
                                              uint32_t operand)
{
    const struct graph *graph = &compilation->graph;
    if (operand & SCALAR_OPERAND) {
        uint32_t scalar = operand & ~SCALAR_OPERAND;
        return (struct plan_argument){NO_INDEX, scalar, graph->scalars.items[scalar], {0}};
    }
    const struct graph_view *view = &graph->views.items[operand];
    const struct graph_storage *storage = &graph->storages.items[view->storage];
    struct plan_argument argument = {compilation->buffer_of[view->storage], view->storage,
                                     storage->dtype, view->geometry};
    argument.geometry.offset -= storage->origin;
    return argument;
}

/* Gives an argument for each parameter that is not local. */
static bool list_arguments(const struct compilation *compilation, const struct node *node,
                           struct plan_call *call)
{
    const struct signature *signature = &kernel_of_callee(node->callee)->signature;
    const struct launch_constants *constants = node->constants;
    const uint32_t *operand = node->operands, *result = node->results;
    uint32_t empties = 0;
    for (uint32_t i = 0; i < signature->parameters.count; i++) {
        enum parameter_role role = signature->parameters.items[i].role;
        if (role == ROLE_LOCAL)
            continue;
        struct plan_argument argument =
            describe_argument(compilation, role == ROLE_OUT ? *result : *operand++);
        result += (role & ROLE_OUT) != 0;
        const struct empty_argument *empty = constants->empties + empties;
        if ((const char *)empty < (const char *)constants + node->constant_bytes &&
            empty->parameter == i) {
            ot_geometry_row_major(&argument.geometry, (int)empty->rank, empty->shape);
            empties++;
        }
        fill_in_strides(&argument.geometry);
        if (!ARRAY_PUSH(call->arguments, argument))
            return false;
    }
    return true;
}

static bool add_number(struct plan_launch *launch, int64_t number)
{
    if (!ARRAY_RESERVE(launch->values, USER_VALUE_BYTES))
        return false;
    memcpy(launch->values.items + launch->values.count, &number, USER_VALUE_BYTES);
    launch->values.count += USER_VALUE_BYTES;
    return true;
}

static bool add_argument(struct plan_launch *launch, const struct kernel_parameter *parameter,
                         const struct plan_argument *argument)
{
    bool is_tensor = parameter_is_tensor(parameter);
    struct value_patch patch = {.position = launch->values.count,
                                .is_offset = is_tensor,
                                .source = argument->source,
                                .offset = argument->geometry.offset,
                                .from = argument->dtype,
                                .to = is_tensor ? OPTRACE_I64 : parameter->dtype};
    bool ok = ARRAY_PUSH(launch->patches, patch) && add_number(launch, 0) &&
              (!is_tensor || ARRAY_PUSH(launch->buffers, argument->buffer));
    for (int axis = 0; ok && axis < parameter->rank; axis++)
        ok = add_number(launch, argument->geometry.shape[axis]) &&
             add_number(launch, argument->geometry.strides[axis]);
    return ok;
}

static bool lay_out_values(const struct signature *signature, const int64_t *grid,
                           const struct plan_argument *argument, struct plan_launch *launch,
                           uint64_t *dense)
{
    for (int axis = 0; axis < GRID_AXES; axis++)
        if (!add_number(launch, grid[axis]))
            return false;
    for (uint32_t i = 0; i < signature->parameters.count; i++) {
        const struct kernel_parameter *parameter = &signature->parameters.items[i];
        if (parameter->role == ROLE_LOCAL)
            continue;
        if (parameter->is_strided && argument->geometry.strides[parameter->rank - 1] == 1)
            *dense |= UINT64_C(1) << i;
        if (!add_argument(launch, parameter, argument++))
            return false;
    }
    return true;
}

/* PoCL compiles a kernel again for each shape of group, so there are few to choose from. */
static const uint32_t *group_for(const struct signature *signature, const int64_t *grid)
{
    static const uint32_t row[] = {256, 1, 1}, tile[] = {64, 4, 1}, column[] = {1, 256, 1};
    if (signature_has_group(signature))
        return signature->group;
    return grid[1] < 4 ? row : grid[0] < 4 ? column : tile;
}

static bool shape_grid(const struct target *target, const struct signature *signature,
                       const int64_t *grid, struct plan_launch *launch)
{
    const uint32_t *group = group_for(signature, grid);
    struct grid_axis axes[GRID_AXES];
    for (int axis = 0; axis < GRID_AXES; axis++) {
        int64_t groups = ceil_div(grid[axis], group[axis]);
        int64_t most = axis && target->dialect == DIALECT_CUDA ? UINT16_MAX : INT32_MAX;
        if (groups > most)
            return ot_fail(FAIL_LIMIT,
                           "axis %d of the grid of '%s' needs %" PRId64
                           " groups, which passes the device's limit of %" PRId64,
                           axis, signature->name.string, groups, most);
        axes[axis] = (struct grid_axis){(uint32_t)groups, group[axis]};
    }
    launch->groups = axes[0].groups;
    launch->group_size = axes[0].group_size;
    if (grid[2] > 1 || group[2] > 1)
        launch->z = axes[2];
    if (grid[1] > 1 || group[1] > 1 || launch->z.groups)
        launch->y = axes[1];
    return true;
}

static bool add_kernel(struct plan *plan, const struct user_kernel *kernel,
                       struct source_variant variant, struct index_map *kernels_by_name,
                       uint32_t *index)
{
    struct plan_kernel added = {.is_built_alone = true};
    const uint64_t *hash = kernel->hashes[variant.dialect];
    snprintf(added.name, sizeof added.name, "u%016" PRIx64 "%016" PRIx64, hash[0],
             hash[1] ^ variant.dense);
    uint32_t *known = index_map_at(kernels_by_name, XXH3_64bits(added.name, strlen(added.name)));
    if (!known)
        return false;
    *index = *known;
    if (*known != NO_INDEX && strcmp(plan->kernels.items[*known].name, added.name) == 0)
        return true;
    *index = *known = plan->kernels.count;
    struct text source = {0};
    variant.name = added.name;
    bool ok = ARRAY_RESERVE(plan->kernels, 1) && ot_user_source(kernel, &variant, &source) &&
              (added.source = ot_text_take(&source)) && ARRAY_PUSH(plan->kernels, added);
    ot_text_release(&source);
    return ok;
}

static bool add_launch(struct compilation *compilation, const struct node *node,
                       const struct plan_call *call, struct index_map *kernels_by_name)
{
    const struct user_kernel *kernel = kernel_of_callee(node->callee);
    const struct target *target = target_of(compilation, node);
    const int64_t *grid = node->constants;
    struct plan *plan = compilation->plan;
    if (!ARRAY_PUSH(plan->launches, (struct plan_launch){.indexing_call = NO_INDEX,
                                                         .ops = {1, .name = kernel->callee.name}}))
        return false;
    struct plan_launch *launch = &plan->launches.items[plan->launches.count - 1];
    if (target->dialect == DIALECT_CUDA)
        launch->shared_bytes = ot_shared_bytes(&kernel->signature);
    struct source_variant variant = {.dialect = target->dialect};
    if (!lay_out_values(&kernel->signature, grid, call->arguments.items, launch, &variant.dense))
        return false;
    size_t bytes = launch->values.count + launch->buffers.count * sizeof(uint64_t);
    if (bytes > (size_t)target->parameter_bytes)
        return ot_fail(
            FAIL_LIMIT,
            "the arguments of '%s' take %zu bytes, which passes the device's limit of %d",
            kernel->callee.name, bytes, target->parameter_bytes);
    return shape_grid(target, &kernel->signature, grid, launch) &&
           add_kernel(plan, kernel, variant, kernels_by_name, &launch->kernel);
}

bool ot_emit_user_step(struct compilation *compilation, const struct node *node,
                       struct index_map *kernels_by_name)
{
    struct plan *plan = compilation->plan;
    if (!ARRAY_RESERVE(plan->callees, 1))
        return false;
    plan->callees.items[plan->callees.count++] = callee_retain(node->callee);
    bool has_source = kernel_of_callee(node->callee)->has_source;
    struct plan_step step = {.kind = has_source ? STEP_LAUNCH : STEP_CALL,
                             .stream = node->stream,
                             .subject = has_source ? plan->launches.count : plan->calls.count,
                             .call = node->call};
    struct plan_call call = {.callee = node->callee};
    bool ok = list_arguments(compilation, node, &call) &&
              (has_source ? add_launch(compilation, node, &call, kernels_by_name)
                          : ARRAY_PUSH(plan->calls, call));
    if (!ok || has_source)
        ARRAY_RELEASE(call.arguments);
    return ok && ARRAY_PUSH(plan->steps, step);
}
