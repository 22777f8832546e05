#include "passes/user_steps.h"

#include "core/arithmetic.h"
#include "core/diagnostic.h"
#include "core/hash_table.h"
#include "emit/user_cuda.h"
#include "emit/user_rows.h"
#include "emit/user_source.h"
#include "plan/instance.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct argument {
    struct plan_argument plain; /* but for its geometry */
    struct sized_geometry geometry;
};

struct arguments {
    ARRAY(struct argument) list;
};

/* The key forgets the stride of an axis of length 1, but a library may check it. */
static void fill_in_strides(struct sized_geometry *geometry)
{
    for (int axis = geometry->rank; axis-- > 0;)
        if (size_is(geometry->shape[axis], 0) || size_is(geometry->shape[axis], 1))
            geometry->strides[axis] =
                axis + 1 == geometry->rank
                    ? size_of(1)
                    : size_max(size_of(1),
                               size_mul(geometry->strides[axis + 1], geometry->shape[axis + 1]));
}

static struct argument describe_argument(const struct compilation *compilation, uint32_t operand)
{
    const struct graph *graph = &compilation->graph;
    if (operand & SCALAR_OPERAND) {
        uint32_t scalar = operand & ~SCALAR_OPERAND;
        return (struct argument){
            .plain = {NO_INDEX, scalar, .dtype = graph->scalars.items[scalar]}};
    }
    const struct graph_view *view = &graph->views.items[operand];
    return (struct argument){{compilation->buffer_of[view->storage], view->storage,
                              .dtype = graph->storages.items[view->storage].dtype},
                             geometry_from_origin(graph, view)};
}

static struct sized_geometry empty_geometry(const struct empty_argument *empty)
{
    struct geometry plain;
    ot_geometry_row_major(&plain, (int)empty->rank, empty->shape);
    return ot_sized_constants(&plain);
}

/* Gives an argument for each parameter that is not local. */
static bool list_arguments(const struct compilation *compilation, const struct node *node,
                           struct arguments *arguments)
{
    const struct signature *signature = &kernel_of_callee(node->callee)->signature;
    const struct launch_constants *constants = node->constants;
    const uint32_t *operand = node->operands, *result = node->results;
    uint32_t empties = 0;
    for (uint32_t i = 0; i < signature->parameters.count; i++) {
        enum parameter_role role = signature->parameters.items[i].role;
        if (role == ROLE_LOCAL)
            continue;
        struct argument argument =
            describe_argument(compilation, role == ROLE_OUT ? *result : *operand++);
        result += (role & ROLE_OUT) != 0;
        const struct empty_argument *empty = constants->empties + empties;
        if ((const char *)empty < (const char *)constants + node->constant_bytes &&
            empty->parameter == i) {
            argument.geometry = empty_geometry(empty);
            empties++;
        }
        fill_in_strides(&argument.geometry);
        if (!ARRAY_PUSH(arguments->list, argument))
            return false;
    }
    return true;
}

static bool add_number(struct plan *plan, struct size number)
{
    struct plan_launch *launch = latest_launch(plan);
    if (!ARRAY_RESERVE(launch->values, USER_VALUE_BYTES))
        return false;
    unsigned char *end = launch->values.items + launch->values.count;
    launch->values.count += USER_VALUE_BYTES;
    return ot_plan_set_size(plan, PART_VALUES, plan->launches.count - 1, end, USER_VALUE_BYTES,
                            number);
}

static bool add_argument(struct plan *plan, const struct kernel_parameter *parameter,
                         const struct argument *argument)
{
    struct plan_launch *launch = latest_launch(plan);
    bool is_tensor = parameter_is_tensor(parameter);
    struct value_patch patch = {.position = launch->values.count,
                                .is_offset = is_tensor,
                                .source = argument->plain.source,
                                .from = argument->plain.dtype,
                                .to = is_tensor ? OPTRACE_I64 : parameter->dtype};
    bool ok = ot_plan_add_patch(plan, patch, argument->geometry.offset) &&
              add_number(plan, size_of(0)) &&
              (!is_tensor || ARRAY_PUSH(launch->buffers, argument->plain.buffer));
    for (int axis = 0; ok && axis < parameter->rank; axis++)
        ok = add_number(plan, argument->geometry.shape[axis]) &&
             add_number(plan, argument->geometry.strides[axis]);
    return ok;
}

static bool lay_out_values(const struct signature *signature, const struct size *grid,
                           const struct argument *argument, struct plan *plan, uint64_t *dense)
{
    for (int axis = 0; axis < GRID_AXES; axis++)
        if (!add_number(plan, grid[axis]))
            return false;
    for (uint32_t i = 0; i < signature->parameters.count; i++) {
        const struct kernel_parameter *parameter = &signature->parameters.items[i];
        if (parameter->role == ROLE_LOCAL)
            continue;
        if (parameter->is_strided && size_is(argument->geometry.strides[parameter->rank - 1], 1))
            *dense |= UINT64_C(1) << i;
        if (!add_argument(plan, parameter, argument++))
            return false;
    }
    return true;
}

/* PoCL compiles a kernel again for each shape of group, so there are few to choose from. */
static const uint32_t *group_for(const struct signature *signature, const struct size *grid)
{
    static const uint32_t row[] = {256, 1, 1}, tile[] = {64, 4, 1}, column[] = {1, 256, 1};
    if (signature_has_group(signature))
        return signature->group;
    return size_hint(grid[1]) < 4 ? row : size_hint(grid[0]) < 4 ? column : tile;
}

/* Gives a grid with an item for each block of rows. There are enough blocks for all cores. */
static void find_blocks(const struct target *target, const struct size *grid, struct size *blocks)
{
    enum { SMALLEST = 4 * ROW_GRAIN, LARGEST = 1 << 18, BLOCKS_PER_CORE = 16 };
    double items =
        (double)size_hint(grid[0]) * (double)size_hint(grid[1]) * (double)size_hint(grid[2]);
    double share = items / BLOCKS_PER_CORE / target->compute_units;
    int64_t block = share < LARGEST ? max_i64((int64_t)share, SMALLEST) : LARGEST;
    blocks[0] = size_ceil_div(grid[0], size_of(block));
    blocks[1] = size_ceil_div(grid[1], size_of(ceil_div(block, max_i64(size_hint(grid[0]), 1))));
    blocks[2] = grid[2];
}

static bool shape_grid(const struct target *target, const struct signature *signature,
                       const struct size *grid, const uint32_t *group, struct plan *plan)
{
    struct plan_launch *launch = latest_launch(plan);
    bool has_z = !size_is(grid[2], 1) || group[2] > 1;
    int rank = has_z ? 3 : !size_is(grid[1], 1) || group[1] > 1 ? 2 : 1;
    uint32_t *counts[] = {&launch->groups, &launch->y.groups, &launch->z.groups};
    uint32_t *sizes[] = {&launch->group_size, &launch->y.group_size, &launch->z.group_size};
    for (int axis = 0; axis < rank; axis++) {
        struct size groups = size_ceil_div(grid[axis], size_of(group[axis]));
        int64_t most = axis && target->dialect == DIALECT_CUDA ? UINT16_MAX : INT32_MAX;
        if (!size_at_most(groups, size_of(most)))
            return ot_fail(FAIL_LIMIT,
                           "axis %d of the grid of '%s' needs %" PRId64
                           " groups, which passes the device's limit of %" PRId64,
                           axis, signature->name.string, size_actual(groups), most);
        *sizes[axis] = group[axis];
        if (!PLAN_SET(plan, PART_LAUNCHES, 0, *counts[axis], groups))
            return false;
    }
    return true;
}

/* The cache finds a binary by the kernel's name, so the name is a hash of all that is built. */
static bool print_kernel(const struct user_kernel *kernel, struct source_variant variant,
                         struct plan_kernel *printed)
{
    struct text unnamed = {0}, named = {0};
    variant.name = "";
    bool ok = ot_user_source(kernel, &variant, &unnamed);
    if (ok) {
        const uint64_t *seed = kernel->hashes[variant.dialect];
        XXH128_hash_t hash = XXH3_128bits(ot_text_string(&unnamed), unnamed.bytes.count);
        snprintf(printed->name, sizeof printed->name, "u%016" PRIx64 "%016" PRIx64,
                 seed[0] + hash.high64, seed[1] + hash.low64);
        variant.name = printed->name;
        ok = ot_user_source(kernel, &variant, &named) && (printed->source = ot_text_take(&named));
    }
    ot_text_release(&unnamed);
    ot_text_release(&named);
    return ok;
}

static bool add_kernel(struct plan *plan, const struct user_kernel *kernel,
                       struct source_variant variant, struct index_map *known_kernels,
                       uint32_t *index)
{
    const uint64_t *hash = kernel->hashes[variant.dialect];
    const uint64_t key[] = {hash[0], hash[1], variant.dense, variant.takes_rows,
                            variant.watches_loops};
    uint32_t *known = index_map_at(known_kernels, XXH3_64bits(key, sizeof key));
    if (!known)
        return false;
    *index = *known;
    if (*known != NO_INDEX)
        return true;
    *index = *known = plan->kernels.count;
    struct plan_kernel added = {.is_built_alone = true};
    return ARRAY_RESERVE(plan->kernels, 1) && print_kernel(kernel, variant, &added) &&
           ARRAY_PUSH(plan->kernels, added);
}

static bool add_launch(struct compilation *compilation, const struct node *node,
                       const struct arguments *arguments, struct index_map *known_kernels)
{
    const struct user_kernel *kernel = kernel_of_callee(node->callee);
    const struct target *target = target_of(compilation, node);
    const struct size *grid = node->constants;
    struct plan *plan = compilation->plan;
    if (!ARRAY_PUSH(plan->launches, (struct plan_launch){.indexing_call = NO_INDEX,
                                                         .ops = {1, .name = kernel->callee.name}}))
        return false;
    struct plan_launch *launch = latest_launch(plan);
    if (target->dialect == DIALECT_CUDA)
        launch->shared_bytes = ot_shared_bytes(&kernel->signature);
    struct source_variant variant = {.dialect = target->dialect,
                                     .watches_loops = target->limits_loops};
    if (!lay_out_values(&kernel->signature, grid, arguments->list.items, plan, &variant.dense))
        return false;
    size_t bytes = launch->values.count + launch->buffers.count * sizeof(uint64_t);
    if (bytes > (size_t)target->parameter_bytes)
        return ot_fail(
            FAIL_LIMIT,
            "the arguments of '%s' take %zu bytes, which passes the device's limit of %d",
            kernel->callee.name, bytes, target->parameter_bytes);
    variant.takes_rows = target->loops == LOOPS_CPU && target->is_cpu && target->builds_alone &&
                         ot_suits_rows(kernel) &&
                         size_at_most(size_max(grid[0], grid[1]), size_of(INT32_MAX));
    struct size blocks[GRID_AXES];
    find_blocks(target, grid, blocks);
    return shape_grid(target, &kernel->signature, variant.takes_rows ? blocks : grid,
                      variant.takes_rows ? (const uint32_t[]){1, 1, 1}
                                         : group_for(&kernel->signature, grid),
                      plan) &&
           add_kernel(plan, kernel, variant, known_kernels, &launch->kernel);
}

static bool add_call(struct plan *plan, struct callee *callee, const struct arguments *arguments)
{
    uint32_t number = plan->calls.count;
    bool ok = ARRAY_PUSH(plan->calls, (struct plan_call){.callee = callee});
    for (uint32_t i = 0; ok && i < arguments->list.count; i++) {
        const struct sized_geometry *sized = &arguments->list.items[i].geometry;
        if (!ARRAY_PUSH(plan->calls.items[number].arguments, arguments->list.items[i].plain))
            return false;
        struct geometry *geometry = &plan->calls.items[number].arguments.items[i].geometry;
        geometry->rank = sized->rank;
        ok = PLAN_SET(plan, PART_ARGUMENTS, number, geometry->offset, sized->offset);
        for (int axis = 0; ok && axis < sized->rank; axis++)
            ok =
                PLAN_SET(plan, PART_ARGUMENTS, number, geometry->shape[axis], sized->shape[axis]) &&
                PLAN_SET(plan, PART_ARGUMENTS, number, geometry->strides[axis],
                         sized->strides[axis]);
    }
    return ok;
}

bool ot_emit_user_step(struct compilation *compilation, const struct node *node,
                       struct index_map *known_kernels)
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
    struct arguments arguments = {0};
    bool ok = list_arguments(compilation, node, &arguments) &&
              (has_source ? add_launch(compilation, node, &arguments, known_kernels)
                          : add_call(plan, node->callee, &arguments));
    ARRAY_RELEASE(arguments.list);
    return ok && ARRAY_PUSH(plan->steps, step);
}
