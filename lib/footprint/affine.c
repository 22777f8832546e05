#include "footprint/affine.h"

#include <string.h>

/* With steps and counts below these, no sum of products overflows a `wide`. */
#define MAX_STEP ((wide)1 << 62)
#define MAX_CONSTANT ((wide)1 << 100)

static wide magnitude(wide x)
{
    return x < 0 ? -x : x;
}

static wide floor_divide(wide x, wide divisor)
{
    return x / divisor - (x % divisor < 0);
}

static wide common_divisor(wide a, wide b)
{
    return b ? common_divisor(b, a % b) : a;
}

static struct value range_value(wide low, wide high)
{
    return (struct value){.constant = low, .slack = high - low, .kind = VALUE_INTEGER};
}

bool ot_box_ask_split(struct box *box, struct split split)
{
    if (!box->has_split && (box->splittable >> split.variable & 1)) {
        box->split = split;
        box->has_split = true;
    }
    return box->has_split;
}

/* The variable that moves the value furthest. It is not a constant. */
static int leading_variable(const struct box *box, const struct value *value)
{
    int leader = 0;
    wide furthest = 0;
    for (int v = 0; v < BOX_VARIABLES; v++) {
        wide reach = magnitude(value->steps[v]) * (box->counts[v] - 1);
        if (reach > furthest) {
            furthest = reach;
            leader = v;
        }
    }
    return leader;
}

void ot_box_enumerate(struct box *box, const struct value *value)
{
    if (value_is_exact(value) && !ot_value_is_constant(value))
        ot_box_ask_split(box, (struct split){leading_variable(box, value), 1, false});
}

bool ot_value_is_constant(const struct value *value)
{
    int64_t any = 0;
    for (int v = 0; v < BOX_VARIABLES; v++)
        any |= value->steps[v];
    return !any && value_is_exact(value);
}

bool ot_values_equal(const struct value *a, const struct value *b)
{
    return a->kind == b->kind && a->object == b->object && a->constant == b->constant &&
           a->slack == b->slack && memcmp(a->steps, b->steps, sizeof a->steps) == 0;
}

void ot_value_bounds(const struct box *box, const struct value *value, wide *low, wide *high)
{
    *low = value->constant;
    *high = value->constant + value->slack;
    for (int v = 0; v < BOX_VARIABLES; v++)
        if (value->steps[v])
            *(value->steps[v] < 0 ? low : high) += (wide)value->steps[v] * (box->counts[v] - 1);
}

struct value ot_value_join(const struct box *box, const struct value *a, const struct value *b)
{
    if (ot_values_equal(a, b))
        return *a;
    if (a->kind != b->kind || a->object != b->object || a->kind == VALUE_REAL)
        return (struct value){0};
    struct value joined = {.kind = a->kind, .object = a->object};
    wide a_low = a->constant, a_high = a_low + a->slack;
    wide b_low = b->constant, b_high = b_low + b->slack;
    if (memcmp(a->steps, b->steps, sizeof a->steps) == 0) {
        joined = *a;
    } else {
        ot_value_bounds(box, a, &a_low, &a_high);
        ot_value_bounds(box, b, &b_low, &b_high);
    }
    joined.constant = a_low < b_low ? a_low : b_low;
    joined.slack = (a_high > b_high ? a_high : b_high) - joined.constant;
    return joined;
}

bool ot_value_add(struct value *sum, const struct value *term, int64_t factor)
{
    wide size = magnitude(term->constant) + term->slack;
    if (size > INT64_MAX && factor && size > MAX_CONSTANT / magnitude(factor))
        return false;
    for (int v = 0; v < BOX_VARIABLES; v++) {
        if (!term->steps[v])
            continue;
        wide step = sum->steps[v] + (wide)term->steps[v] * factor;
        if (magnitude(step) > MAX_STEP)
            return false;
        sum->steps[v] = (int64_t)step;
    }
    sum->constant += (factor < 0 ? term->constant + term->slack : term->constant) * factor;
    sum->slack += term->slack * magnitude(factor);
    return magnitude(sum->constant) + sum->slack <= MAX_CONSTANT;
}

/* Cuts off the values of the leading variable that decide it whatever the others are. */
static void split_at_limit(struct box *box, const struct value *value, wide low, wide high,
                           wide limit)
{
    int v = leading_variable(box, value);
    wide step = magnitude(value->steps[v]), count = box->counts[v];
    wide others = high - low - step * (count - 1);
    wide below = floor_divide(limit - 1 - low - others, step) + 1;
    wide above = floor_divide(high - others - limit, step) + 1;
    wide first = value->steps[v] > 0 ? below : above, last = value->steps[v] > 0 ? above : below;
    wide at = first > 0 ? first : count - last;
    ot_box_ask_split(box, (struct split){v, (int64_t)(at < count ? at : count / 2), false});
}

enum truth ot_value_is_below(struct box *box, const struct value *value, wide limit)
{
    wide low, high;
    ot_value_bounds(box, value, &low, &high);
    if (high < limit || low >= limit)
        return high < limit ? IS_TRUE : IS_FALSE;
    if (!value->slack)
        split_at_limit(box, value, low, high, limit);
    return IS_UNDECIDED;
}

enum truth ot_value_is_zero(struct box *box, const struct value *value)
{
    wide divisor = 0;
    for (int v = 0; v < BOX_VARIABLES; v++)
        if (value->steps[v])
            divisor = common_divisor(magnitude(value->steps[v]), divisor);
    if (!value->slack && divisor && value->constant % divisor)
        return IS_FALSE;
    enum truth is_negative = ot_value_is_below(box, value, 0);
    if (is_negative == IS_TRUE)
        return IS_FALSE;
    enum truth is_below_one = ot_value_is_below(box, value, 1);
    return is_negative == IS_FALSE || is_below_one == IS_FALSE ? is_below_one : IS_UNDECIDED;
}

/* The rest of a division crosses a multiple of the divisor. */
static void split_for_division(struct box *box, const struct value *rest, wide divisor)
{
    int v = leading_variable(box, rest);
    wide period = divisor / common_divisor(divisor, magnitude(rest->steps[v]));
    if (period < box->counts[v] && ot_box_ask_split(box, (struct split){v, (int64_t)period, true}))
        return;
    /* Cut at the multiple that the leading variable meets first. */
    wide low, high;
    ot_value_bounds(box, rest, &low, &high);
    wide multiple =
        rest->steps[v] > 0 ? floor_divide(low, divisor) + 1 : floor_divide(high, divisor);
    split_at_limit(box, rest, low, high, multiple * divisor);
}

static bool divide_exactly(struct box *box, const struct value *value, wide divisor,
                           struct value *quotient, struct value *rest)
{
    *quotient = integer_value(0);
    *rest = *value;
    for (int v = 0; v < BOX_VARIABLES; v++) {
        if (magnitude(value->steps[v]) >= divisor) {
            quotient->steps[v] = value->steps[v] / (int64_t)divisor;
            rest->steps[v] = value->steps[v] % (int64_t)divisor;
        }
    }
    wide low, high;
    ot_value_bounds(box, rest, &low, &high);
    quotient->constant = floor_divide(low, divisor);
    if (high - quotient->constant * divisor < divisor) {
        rest->constant -= quotient->constant * divisor;
        return true;
    }
    if (!value->slack)
        split_for_division(box, rest, divisor);
    return false;
}

struct value ot_value_divide(struct box *box, const struct value *value, wide divisor)
{
    struct value quotient, rest;
    if (divide_exactly(box, value, divisor, &quotient, &rest))
        return quotient;
    wide low, high;
    ot_value_bounds(box, value, &low, &high);
    return range_value(floor_divide(low, divisor), floor_divide(high, divisor));
}

struct value ot_value_modulo(struct box *box, const struct value *value, wide divisor)
{
    struct value quotient, rest;
    return divide_exactly(box, value, divisor, &quotient, &rest) ? rest
                                                                 : range_value(0, divisor - 1);
}

void ot_value_fit(struct box *box, struct value *value, struct type type)
{
    int bits = type.kind == TYPE_BOOL ? 1 : 8 * (int)type.lane_bytes;
    wide size = (wide)1 << bits, least = type.kind == TYPE_SIGNED ? -size / 2 : 0, low, high;
    if (value->kind == VALUE_INTEGER) {
        ot_value_bounds(box, value, &low, &high);
        if (low >= least && high < least + size)
            return;
        value->constant -= least;
        *value = ot_value_modulo(box, value, size);
        value->constant += least;
    } else {
        *value = range_value(least, least + size - 1);
    }
}
