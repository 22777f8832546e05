/* Turns Fortran's numbers, strings and lists into the library's arguments. */
#include "binding.h"

#include <inttypes.h>
#include <string.h>

int ot_fortran_axis(struct call *call, int axis)
{
    if (axis >= 1)
        return -axis;
    ot_fortran_fail(call, "bad_axis", "an axis counts from 1, and cannot be %d", axis);
    return 0;
}

int64_t ot_fortran_position(struct call *call, int64_t index)
{
    if (index >= 1)
        return index - 1;
    ot_fortran_fail(call, "bad_range", "an index counts from 1, and cannot be %" PRId64, index);
    return 0;
}

int64_t ot_fortran_end(int64_t last)
{
    return last > 0 ? last : 0;
}

static int64_t whole_at(struct call *call, const CFI_cdesc_t *given, size_t position)
{
    int64_t whole = 0;
    if (ot_fortran_category(given) != INTEGER)
        ot_fortran_fail(call, "bad_argument", "an argument that must be an integer is none");
    else if (!ot_fortran_load_whole(ot_fortran_element(given, position), given->elem_len, &whole))
        ot_fortran_fail(call, "bad_argument", "an integer does not fit in 64 bits");
    return whole;
}

static bool check_scalar(struct call *call, const CFI_cdesc_t *given)
{
    if (given->rank)
        ot_fortran_fail(call, "bad_argument", "an argument that must be a scalar is an array");
    return !given->rank;
}

int64_t ot_fortran_whole(struct call *call, const CFI_cdesc_t *given)
{
    return check_scalar(call, given) ? whole_at(call, given, 0) : 0;
}

double ot_fortran_real(struct call *call, const CFI_cdesc_t *given)
{
    if (ot_fortran_category(given) == INTEGER)
        return (double)ot_fortran_whole(call, given);
    if (ot_fortran_category(given) == REAL)
        return check_scalar(call, given) ? ot_fortran_load_real(given->base_addr, given->type) : 0;
    ot_fortran_fail(call, "bad_argument", "an argument that must be a number is none");
    return 0;
}

bool ot_fortran_logical(struct call *call, const CFI_cdesc_t *given)
{
    int64_t whole = 0;
    if (ot_fortran_category(given) != LOGICAL)
        ot_fortran_fail(call, "bad_argument", "an argument that must be a logical is none");
    else if (check_scalar(call, given))
        ot_fortran_load_whole(given->base_addr, given->elem_len, &whole);
    return whole;
}

/* Blanks at the end pad a Fortran string, and are no part of it. */
static char *copy_trimmed(char *copy, const char *letters, size_t length)
{
    while (length && letters[length - 1] == ' ')
        length--;
    if (length)
        memcpy(copy, letters, length);
    copy[length] = '\0';
    return copy;
}

const char *ot_fortran_string(struct call *call, const CFI_cdesc_t *given)
{
    char *copy = given ? ot_fortran_allocate(call, given->elem_len + 1) : NULL;
    return copy ? copy_trimmed(copy, given->base_addr, given->elem_len) : NULL;
}

static bool is_tensor(const CFI_cdesc_t *given)
{
    return given->type == CFI_type_struct && given->elem_len == sizeof(optrace_tensor) &&
           !given->rank;
}

optrace_tensor ot_fortran_operand(struct call *call, const CFI_cdesc_t *given)
{
    if (!given)
        return (optrace_tensor){0};
    enum category category = ot_fortran_category(given);
    if (is_tensor(given))
        return *(const optrace_tensor *)given->base_addr; /* the library checks its kind */
    if (category == NO_NUMBER) {
        ot_fortran_fail(call, "bad_argument", "an operand must be a tensor, a number or an array");
        return (optrace_tensor){0};
    }
    if (given->rank)
        return ot_fortran_hold(call, ot_fortran_upload(call, given));
    if (category == REAL)
        return ot_fortran_hold(call, optrace_scalar(ot_fortran_real(call, given)));
    if (category == INTEGER)
        return ot_fortran_hold(call, optrace_scalar_int(ot_fortran_whole(call, given)));
    optrace_tensor opposite = optrace_scalar_int(!ot_fortran_logical(call, given));
    return ot_fortran_hold(call, optrace_logical_not(ot_fortran_hold(call, opposite)));
}

static bool is_double(const CFI_cdesc_t *given)
{
    return !given->rank && ot_fortran_category(given) == REAL && given->elem_len > sizeof(float);
}

/* Two numbers would meet in f32. */
optrace_tensor ot_fortran_choice(struct call *call, const CFI_cdesc_t *given,
                                 const CFI_cdesc_t *first)
{
    optrace_tensor operand = ot_fortran_operand(call, given);
    return is_double(given) && is_double(first)
               ? ot_fortran_hold(call, optrace_cast(operand, OPTRACE_F64))
               : operand;
}

/* 0 unless it holds integers. A null handle is left for the op to report by its own name. */
static int integer_kind(optrace_tensor a)
{
    if (!a.id)
        return 0;
    optrace_dtype dtype = optrace_dtype_of(a);
    return dtype == OPTRACE_I64 ? 8 : dtype == OPTRACE_I32 ? 4 : is_integer(a);
}

/* The library lets nothing of rank 0 widen integers, so `n * 100000_8` would wrap. */
static optrace_tensor widened(struct call *call, optrace_tensor a, int kind)
{
    int own = integer_kind(a);
    return own && own < kind ? ot_fortran_hold(call, optrace_cast(a, integer_dtype(kind))) : a;
}

optrace_tensor ot_fortran_paired(struct call *call, optrace_tensor a, const CFI_cdesc_t *other)
{
    if (is_tensor(other))
        return widened(call, a, integer_kind(*(const optrace_tensor *)other->base_addr));
    return ot_fortran_category(other) == INTEGER ? widened(call, a, (int)other->elem_len) : a;
}

/* Integers would meet a scalar in f32, and lose the digits of a double. */
optrace_tensor ot_fortran_partner(struct call *call, const CFI_cdesc_t *given, optrace_tensor other)
{
    optrace_tensor operand = ot_fortran_operand(call, given);
    if (given->rank || is_tensor(given))
        return widened(call, operand, integer_kind(other));
    return is_double(given) && is_integer(other)
               ? ot_fortran_hold(call, optrace_cast(operand, OPTRACE_F64))
               : operand;
}

optrace_tensor ot_fortran_indices(struct call *call, const CFI_cdesc_t *given)
{
    if (!given)
        return (optrace_tensor){0};
    optrace_tensor one = ot_fortran_hold(call, optrace_scalar_int(1));
    return ot_fortran_hold(call, optrace_sub(ot_fortran_operand(call, given), one));
}

optrace_tensor ot_fortran_from_one(optrace_tensor indices)
{
    optrace_tensor one = optrace_scalar_int(1), counted = optrace_add(indices, one);
    optrace_free(one);
    optrace_free(indices);
    return counted;
}

int ot_fortran_count(const CFI_cdesc_t *list)
{
    size_t count = list ? ot_fortran_element_count(list) : 0;
    return count < INT_MAX ? (int)count : INT_MAX;
}

int64_t *ot_fortran_sizes(struct call *call, const CFI_cdesc_t *list, bool is_reversed)
{
    size_t count = (size_t)ot_fortran_count(list);
    int64_t *sizes = ot_fortran_allocate(call, count * sizeof *sizes);
    for (size_t i = 0; sizes && i < count; i++)
        sizes[is_reversed ? count - 1 - i : i] = whole_at(call, list, i);
    return sizes;
}

int *ot_fortran_axes(struct call *call, const CFI_cdesc_t *list)
{
    size_t count = (size_t)ot_fortran_count(list);
    int *axes = ot_fortran_allocate(call, count * sizeof *axes);
    for (size_t i = 0; axes && i < count; i++) {
        int64_t axis = whole_at(call, list, i);
        axes[count - 1 - i] = ot_fortran_axis(call, axis == (int)axis ? (int)axis : INT_MAX);
    }
    return axes;
}

int *ot_fortran_positions(struct call *call, const CFI_cdesc_t *list)
{
    size_t count = (size_t)ot_fortran_count(list);
    int *positions = ot_fortran_allocate(call, count * sizeof *positions);
    for (size_t i = 0; positions && i < count; i++) {
        int64_t position = ot_fortran_position(call, whole_at(call, list, i));
        positions[i] = position < INT_MAX ? (int)position : INT_MAX;
    }
    return positions;
}

optrace_tensor *ot_fortran_tensors(struct call *call, const CFI_cdesc_t *list)
{
    size_t count = (size_t)ot_fortran_count(list);
    optrace_tensor *tensors = ot_fortran_allocate(call, count * sizeof *tensors);
    for (size_t i = 0; tensors && i < count; i++)
        tensors[i] = *(const optrace_tensor *)ot_fortran_element(list, i);
    return tensors;
}

const char **ot_fortran_strings(struct call *call, const CFI_cdesc_t *list, int count)
{
    if (ot_fortran_count(list) != count) {
        ot_fortran_fail(call, "bad_argument", "it needs %d strings, not %d", count,
                        ot_fortran_count(list));
        return NULL;
    }
    size_t room = list->elem_len + 1;
    const char **strings =
        (const char **)ot_fortran_allocate(call, (size_t)count * sizeof *strings);
    char *letters = ot_fortran_allocate(call, (size_t)count * room);
    for (size_t i = 0; strings && letters && i < (size_t)count; i++)
        strings[i] = copy_trimmed(letters + i * room, ot_fortran_element(list, i), list->elem_len);
    return strings;
}

const void *ot_fortran_config(struct call *call, const CFI_cdesc_t *config)
{
    if (config && config->rank)
        ot_fortran_fail(call, "bad_argument", "config must be a scalar, of any type");
    return config ? config->base_addr : NULL;
}

void ot_fortran_give(const CFI_cdesc_t *list, const optrace_tensor *results)
{
    bool has_results = results && !optrace_error();
    for (size_t i = 0; i < (size_t)ot_fortran_count(list); i++)
        *(optrace_tensor *)ot_fortran_element(list, i) =
            has_results ? results[i] : (optrace_tensor){0};
}
