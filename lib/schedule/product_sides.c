/* Sees a nest as a matrix product: its factors, its sides, and how they meet memory. */
#include "schedule/schedule.h"

enum { MAX_INDEX_DEPTH = 6, SCATTERED = 1 << 10, RUN_LANES = 8 };

static bool is_sum_of_products(const struct nest *nest, const struct value *value)
{
    const struct value *term = nest_value(nest, value->operands[0]);
    return value->kind == VALUE_REDUCE && term->kind == VALUE_APPLY && term->code == PRIMITIVE_MUL;
}

static void mark_users(const struct nest *nest, struct schedule *schedule)
{
    const struct body *body = nest->body;
    for (uint32_t i = 0; i < body->values.count; i++)
        schedule->values[i].users = 0;
    for (uint32_t i = 0; i < body->accesses.count; i++)
        schedule->accesses[i].users = nest->accesses[i].is_stored ? USED_BY_EPILOGUE : 0;
    for (uint32_t i = 0; i < body->stores.count; i++)
        schedule->values[body->stores.items[i].value].users |= USED_BY_EPILOGUE;
    for (int factor = 0; factor < FACTOR_COUNT; factor++)
        schedule->values[schedule->product.factors[factor]].users |= 1U << factor;
    for (uint32_t i = body->values.count; i-- > 0;) {
        const struct value *value = nest_value(nest, i);
        for (int k = 0; value->kind != VALUE_REDUCE && k < value->operand_count; k++)
            schedule->values[value->operands[k]].users |= schedule->values[i].users;
        if (value->kind == VALUE_LOAD || value->kind == VALUE_INDEX)
            schedule->accesses[value->subject].users |= schedule->values[i].users;
    }
}

static void sort_axes(const struct nest *nest, struct product_schedule *product)
{
    uint32_t a = nest->values[product->factors[FACTOR_A]].axes & ~nest->reduced;
    uint32_t b = nest->values[product->factors[FACTOR_B]].axes & ~nest->reduced;
    product->axes[SIDE_ROWS] = a & ~b;
    product->axes[SIDE_COLUMNS] = b & ~a;
    product->axes[SIDE_DEPTH] = nest->reduced;
    product->axes[SIDE_BATCHES] = ((1U << nest->rank) - 1) & ~((a ^ b) | nest->reduced);
    for (int side = 0; side < SIDE_COUNT; side++) {
        product->extents[side] = size_of(1);
        for (int axis = 0; axis < nest->rank; axis++)
            if (product->axes[side] >> axis & 1)
                product->extents[side] = size_mul(product->extents[side], nest->sizes[axis]);
    }
}

bool ot_find_product(const struct nest *nest, struct schedule *schedule)
{
    struct product_schedule *product = &schedule->product;
    for (uint32_t i = 0; i < nest->body->values.count; i++) {
        if (!is_sum_of_products(nest, nest_value(nest, i)))
            continue;
        const uint32_t *factors = nest_value(nest, nest_value(nest, i)->operands[0])->operands;
        *product = (struct product_schedule){
            .sum = i, .factors = {factors[0], factors[1]}, .scale = NO_INDEX};
        sort_axes(nest, product);
        mark_users(nest, schedule);
        return true;
    }
    return false;
}

void ot_swap_factors(const struct nest *nest, struct schedule *schedule)
{
    uint32_t *factors = schedule->product.factors, a = factors[FACTOR_A];
    factors[FACTOR_A] = factors[FACTOR_B];
    factors[FACTOR_B] = a;
    sort_axes(nest, &schedule->product);
    mark_users(nest, schedule);
}

static bool continues(const struct nest *nest, const struct schedule *schedule, unsigned users,
                      const struct side *side, int axis)
{
    int last = side->count - 1;
    for (uint32_t i = 0; i < nest->body->accesses.count; i++) {
        const struct size *strides = nest->accesses[i].strides;
        if (schedule->accesses[i].users & users &&
            !size_equal(strides[axis], size_mul(strides[side->axes[last]], side->sizes[last])))
            return false;
    }
    return true;
}

struct side ot_side_of(const struct nest *nest, const struct schedule *schedule,
                       enum product_side which, unsigned users)
{
    struct side side = {.all = schedule->product.axes[which]};
    for (int axis = 0; axis < nest->rank; axis++) {
        if (!(side.all >> axis & 1))
            continue;
        if (side.count && continues(nest, schedule, users, &side, axis)) {
            side.sizes[side.count - 1] = size_mul(side.sizes[side.count - 1], nest->sizes[axis]);
        } else {
            side.axes[side.count] = axis;
            side.sizes[side.count++] = nest->sizes[axis];
        }
    }
    return side;
}

bool ot_is_plain_matrix(const struct nest *nest, const struct schedule *schedule, int factor)
{
    const struct value *value = nest_value(nest, schedule->product.factors[factor]);
    return value->kind == VALUE_LOAD && !value->operand_count &&
           nest->accesses[value->subject].dtype == value->type &&
           ot_side_of(nest, schedule, (enum product_side)factor, 1U << factor).count == 1 &&
           ot_side_of(nest, schedule, SIDE_DEPTH, 1U << factor).count == 1;
}

/* A guess at how far an index moves for a step along the axis. */
static int64_t step_of_index(const struct nest *nest, uint32_t index, int axis, int depth)
{
    const struct value *value = nest_value(nest, index);
    if (!(nest->values[index].axes >> axis & 1))
        return 0;
    if (value->kind == VALUE_INDEX)
        return min_i64(size_hint(nest->accesses[value->subject].strides[axis]), SCATTERED);
    if (value->kind == VALUE_LOAD || depth == MAX_INDEX_DEPTH)
        return SCATTERED;
    int64_t step = 0;
    for (int k = 0; k < value->operand_count; k++)
        step = max_i64(step, step_of_index(nest, value->operands[k], axis, depth + 1));
    return step;
}

static int64_t step_of_load(const struct nest *nest, const struct value *load, int axis)
{
    const struct nest_access *access = &nest->accesses[load->subject];
    const uint32_t *indices = load->operands + load->operand_count - access->indexed_rank;
    int64_t step = size_hint(access->strides[axis]);
    for (int k = 0; k < access->indexed_rank; k++)
        step += step_of_index(nest, indices[k], axis, 0) *
                min_i64(size_hint(access->indexed_strides[k]), SCATTERED);
    return step;
}

double ot_cost_of_runs(const struct nest *nest, const struct schedule *schedule, int factor,
                       int axis, struct size size)
{
    double cost = 1;
    for (uint32_t i = 0; i < nest->body->values.count; i++) {
        const struct value *value = nest_value(nest, i);
        if (value->kind != VALUE_LOAD || !(schedule->values[i].users >> factor & 1))
            continue;
        int64_t step = step_of_load(nest, value, axis);
        cost += step <= 1                       ? (double)step
                : step < 2 * (int64_t)RUN_LANES ? RUN_LANES
                                                : 2 * RUN_LANES;
    }
    return cost * (double)ceil_div(size_hint(size), RUN_LANES) / (double)size_hint(size);
}
