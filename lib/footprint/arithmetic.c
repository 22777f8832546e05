/* OpenCL C's conversions and operators. Real numbers are only converted and compared, because
 * devices may round their arithmetic differently. */
#include "footprint/affine.h"

#include <float.h>
#include <math.h>
#include <string.h>

static const struct value unknown;

struct value ot_real_value(double real)
{
    /* A device may flush a subnormal number, and relaxed math may ignore the others. */
    if (!isfinite(real) || (real != 0 && fabs(real) < FLT_MIN))
        return unknown;
    int64_t bits;
    memcpy(&bits, &real, sizeof bits);
    return (struct value){.constant = bits, .kind = VALUE_REAL};
}

static double real_of(const struct value *value)
{
    int64_t bits = (int64_t)value->constant;
    double real;
    memcpy(&real, &bits, sizeof real);
    return real;
}

static bool is_address(const struct value *value)
{
    return value->kind >= VALUE_ARGUMENT;
}

static struct value value_of_truth(enum truth truth, bool negates)
{
    if (truth == IS_UNDECIDED)
        return (struct value){.slack = 1, .kind = VALUE_INTEGER};
    return integer_value((truth == IS_TRUE) != negates);
}

static struct value to_real(const struct value *value, struct type to)
{
    if (!ot_value_is_constant(value) || is_address(value) || to.lane_bytes < sizeof(float))
        return unknown;
    if (value->kind == VALUE_INTEGER && (value->constant > 1 << 24 || value->constant < -(1 << 24)))
        return unknown;
    double real = value->kind == VALUE_REAL ? real_of(value) : (double)value->constant;
    if (to.lane_bytes > sizeof(float))
        return ot_real_value(real);
    return fabs(real) <= FLT_MAX ? ot_real_value((float)real) : unknown;
}

static struct value to_bool(struct box *box, const struct value *value)
{
    if (value->kind == VALUE_INTEGER)
        return value_of_truth(ot_value_is_zero(box, value), true);
    if (value->kind == VALUE_UNKNOWN || value->kind == VALUE_ELSEWHERE)
        return value_of_truth(IS_UNDECIDED, false);
    return integer_value(value->kind != VALUE_REAL || real_of(value) != 0);
}

struct value ot_value_convert(struct box *box, const struct value *value, struct type to)
{
    switch (to.kind) {
    case TYPE_OPAQUE:
        return unknown;
    case TYPE_REAL:
        return to_real(value, to);
    case TYPE_BOOL:
        return to_bool(box, value);
    case TYPE_POINTER:
        return is_address(value) || (ot_value_is_constant(value) && !value->constant) ? *value
                                                                                      : unknown;
    default:
        break;
    }
    struct value result = *value;
    if (value->kind == VALUE_REAL && real_of(value) > (to.kind == TYPE_SIGNED ? -128 : -1) &&
        real_of(value) < ldexp(1, 8 * (int)to.lane_bytes - 1))
        result = integer_value((int64_t)real_of(value));
    ot_value_fit(box, &result, to);
    return result;
}

static struct value combine(const struct value *a, const struct value *b, int64_t factor)
{
    struct value sum = *a;
    return a->kind && b->kind && ot_value_add(&sum, b, factor) ? sum : unknown;
}

static struct value scaled(const struct value *value, int64_t factor)
{
    struct value zero = integer_value(0);
    return combine(&zero, value, factor);
}

struct value ot_value_negate(struct box *box, const struct value *value, struct type type)
{
    if (type.kind == TYPE_REAL)
        return value->kind == VALUE_REAL ? ot_real_value(-real_of(value)) : unknown;
    struct value zero = integer_value(0);
    return ot_value_operate(box, DO_SUBTRACT, &zero, value, type);
}

static double point_count(const struct box *box, const struct value *value)
{
    double count = 1;
    for (int v = 0; v < BOX_VARIABLES; v++)
        count *= value->steps[v] ? (double)box->counts[v] : 1;
    return count;
}

/* Neither is a constant, so the one that takes fewer values is made one. */
static void enumerate_either(struct box *box, const struct value *a, const struct value *b)
{
    if (value_is_exact(a) && value_is_exact(b))
        ot_box_enumerate(box, point_count(box, a) < point_count(box, b) ? a : b);
}

static struct value multiply(struct box *box, const struct value *a, const struct value *b)
{
    if (ot_value_is_constant(a) && ot_value_is_constant(b))
        return integer_value((wide)(int64_t)a->constant * (int64_t)b->constant);
    if (ot_value_is_constant(a) || ot_value_is_constant(b))
        return ot_value_is_constant(b) ? scaled(a, (int64_t)b->constant)
                                       : scaled(b, (int64_t)a->constant);
    enumerate_either(box, a, b);
    wide a_low, a_high, b_low, b_high;
    ot_value_bounds(box, a, &a_low, &a_high);
    ot_value_bounds(box, b, &b_low, &b_high);
    if (a_low < 0 || b_low < 0 || a_high > UINT32_MAX || b_high > UINT32_MAX)
        return unknown;
    struct value product = integer_value(a_low * b_low);
    product.slack = a_high * b_high - product.constant;
    return product;
}

/* C rounds a quotient towards zero. */
static struct value divide(struct box *box, const struct value *a, const struct value *b,
                           bool gives_remainder)
{
    if (value_is_exact(a))
        ot_box_enumerate(box, b);
    if (!ot_value_is_constant(b) || !b->constant)
        return unknown;
    wide divisor = b->constant < 0 ? -b->constant : b->constant;
    enum truth is_negative = ot_value_is_below(box, a, 0);
    if (is_negative == IS_UNDECIDED) {
        struct value any = integer_value(1 - divisor);
        any.slack = 2 * (divisor - 1);
        return gives_remainder ? any : unknown;
    }
    int sign = is_negative == IS_TRUE ? -1 : 1;
    struct value dividend = scaled(a, sign);
    if (!dividend.kind)
        return unknown;
    struct value result = gives_remainder ? ot_value_modulo(box, &dividend, divisor)
                                          : ot_value_divide(box, &dividend, divisor);
    return scaled(&result, b->constant < 0 && !gives_remainder ? -sign : sign);
}

static struct value shift(struct box *box, const struct value *a, const struct value *b,
                          struct type type, bool goes_left)
{
    if (value_is_exact(a))
        ot_box_enumerate(box, b);
    if (!ot_value_is_constant(b))
        return unknown;
    struct value power = integer_value((wide)1 << (b->constant & (8 * type.lane_bytes - 1)));
    return goes_left ? multiply(box, a, &power) : ot_value_divide(box, a, power.constant);
}

/* Each run of ones in the mask is the difference of two remainders. */
static struct value masked(struct box *box, const struct value *value, wide mask)
{
    bool keeps_the_top = mask < 0;
    struct value sum = keeps_the_top ? *value : integer_value(0);
    for (int bit = 1; bit <= 64 && !value->slack; bit++) {
        int change = (int)(mask >> (bit - 1) & 1) - (int)(mask >> bit & 1);
        struct value rest = change ? ot_value_modulo(box, value, (wide)1 << bit) : unknown;
        if (change)
            sum = combine(&sum, &rest, change);
    }
    if (!value->slack && value_is_exact(&sum))
        return sum;
    return keeps_the_top ? unknown : (struct value){.slack = mask, .kind = VALUE_INTEGER};
}

/* Whether all the bits of `low` lie below those of `high`. */
static bool lies_below(const struct box *box, const struct value *low, const struct value *high)
{
    uint64_t bits = (uint64_t)high->constant;
    for (int v = 0; v < BOX_VARIABLES; v++)
        bits |= (uint64_t)high->steps[v];
    wide least, greatest;
    ot_value_bounds(box, low, &least, &greatest);
    return !high->slack && least >= 0 && greatest < (wide)(bits & -bits);
}

static struct value common_bits(struct box *box, const struct value *a, const struct value *b)
{
    if (ot_value_is_constant(a) && ot_value_is_constant(b))
        return integer_value(a->constant & b->constant);
    if (lies_below(box, a, b) || lies_below(box, b, a))
        return integer_value(0);
    if (ot_value_is_constant(a) || ot_value_is_constant(b))
        return ot_value_is_constant(b) ? masked(box, a, b->constant) : masked(box, b, a->constant);
    enumerate_either(box, a, b);
    return unknown;
}

/* a | b and a ^ b are a + b less their common bits, once or twice. */
static struct value merge_bits(struct box *box, const struct value *a, const struct value *b,
                               int times)
{
    struct value common = common_bits(box, a, b), sum = combine(a, b, 1);
    return combine(&sum, &common, -times);
}

static enum truth is_less(struct box *box, const struct value *a, const struct value *b)
{
    if (a->kind == VALUE_REAL)
        return real_of(a) < real_of(b) ? IS_TRUE : IS_FALSE;
    struct value difference = combine(a, b, -1);
    return difference.kind ? ot_value_is_below(box, &difference, 0) : IS_UNDECIDED;
}

static enum truth is_equal(struct box *box, const struct value *a, const struct value *b)
{
    if (a->kind == VALUE_REAL)
        return real_of(a) == real_of(b) ? IS_TRUE : IS_FALSE;
    struct value difference = combine(a, b, -1);
    return difference.kind ? ot_value_is_zero(box, &difference) : IS_UNDECIDED;
}

static struct value extreme(struct box *box, const struct value *a, const struct value *b,
                            bool is_greatest)
{
    enum truth truth = is_less(box, a, b);
    if (truth != IS_UNDECIDED)
        return (truth == IS_TRUE) != is_greatest ? *a : *b;
    wide a_low, a_high, b_low, b_high;
    ot_value_bounds(box, a, &a_low, &a_high);
    ot_value_bounds(box, b, &b_low, &b_high);
    struct value range = integer_value((a_low < b_low) != is_greatest ? a_low : b_low);
    range.slack = ((a_high < b_high) != is_greatest ? a_high : b_high) - range.constant;
    return range;
}

static bool are_comparable(const struct value *a, const struct value *b)
{
    return a->kind == b->kind && a->object == b->object && a->kind != VALUE_UNKNOWN &&
           a->kind != VALUE_ELSEWHERE;
}

static bool is_object_and_null(const struct value *object, const struct value *null)
{
    return (object->kind == VALUE_ARGUMENT || object->kind == VALUE_VARIABLE) &&
           null->kind == VALUE_INTEGER && ot_value_is_constant(null) && !null->constant;
}

static struct value compare(struct box *box, enum operation operation, const struct value *a,
                            const struct value *b)
{
    if (operation >= DO_EQUAL && (is_object_and_null(a, b) || is_object_and_null(b, a)))
        return integer_value(operation == DO_NOT_EQUAL);
    if (!are_comparable(a, b))
        return value_of_truth(IS_UNDECIDED, false);
    if (operation >= DO_EQUAL)
        return value_of_truth(is_equal(box, a, b), operation == DO_NOT_EQUAL);
    if (operation == DO_LESS || operation == DO_GREATER_OR_EQUAL)
        return value_of_truth(is_less(box, a, b), operation != DO_LESS);
    return value_of_truth(is_less(box, b, a), operation != DO_GREATER);
}

static struct value operate_on_integers(struct box *box, enum operation operation,
                                        const struct value *a, const struct value *b,
                                        struct type type)
{
    switch (operation) {
    case DO_ADD:
        return combine(a, b, 1);
    case DO_SUBTRACT:
        return combine(a, b, -1);
    case DO_MULTIPLY:
        return multiply(box, a, b);
    case DO_DIVIDE:
    case DO_REMAINDER:
        return divide(box, a, b, operation == DO_REMAINDER);
    case DO_SHIFT_LEFT:
    case DO_SHIFT_RIGHT:
        return shift(box, a, b, type, operation == DO_SHIFT_LEFT);
    case DO_AND:
        return common_bits(box, a, b);
    case DO_OR:
    case DO_XOR:
        return merge_bits(box, a, b, operation == DO_OR ? 1 : 2);
    default:
        return extreme(box, a, b, operation == DO_MAX);
    }
}

struct value ot_value_operate(struct box *box, enum operation operation, const struct value *a,
                              const struct value *b, struct type type)
{
    struct value left = *a, right = *b, result = unknown;
    if (type_is_integer(type) && left.kind != VALUE_INTEGER)
        ot_value_fit(box, &left, type);
    if (type_is_integer(type) && right.kind != VALUE_INTEGER)
        ot_value_fit(box, &right, type);
    if (operation >= DO_LESS)
        return compare(box, operation, &left, &right);
    if (type_is_integer(type)) {
        result = operate_on_integers(box, operation, &left, &right, type);
        ot_value_fit(box, &result, type);
    } else if (operation == DO_SUBTRACT && is_address(a) && are_comparable(a, b)) {
        result = integer_value(0);
        result = combine(&result, a, 1);
        result = combine(&result, b, -1);
    }
    return result;
}

struct value ot_value_offset(struct box *box, const struct value *address,
                             const struct value *index, int64_t scale)
{
    if (address->kind != VALUE_ARGUMENT && address->kind != VALUE_VARIABLE)
        return address->kind == VALUE_ELSEWHERE ? *address : unknown;
    struct value signed_index = *index;
    ot_value_fit(box, &signed_index, (struct type){TYPE_SIGNED, 1, sizeof(int64_t)});
    struct value sum = combine(address, &signed_index, scale);
    if (sum.kind)
        return sum;
    return (struct value){.constant = INT64_MIN,
                          .slack = UINT64_MAX,
                          .kind = address->kind,
                          .object = address->object};
}
