#include "faults/samples.h"

#include "conformance/support.h"

#include <limits.h>
#include <math.h>
#include <string.h>

#define LARGE(power) (INT64_C(1) << (power))

static struct samples *list;
static optrace_scope open_scope;

void add_sample(struct sample sample)
{
    list->items[list->count++] = sample;
}

static uint64_t ids[512];
static int id_count;

const void *pair_of(uint64_t first, uint64_t second)
{
    ids[id_count++] = first;
    ids[id_count++] = second;
    return &ids[id_count - 2];
}

static uint64_t square(optrace_dtype dtype)
{
    return optrace_empty(dtype, SHAPE(4, 4)).id;
}

static uint64_t freed_tensor(void)
{
    optrace_tensor t = optrace_scalar(1);
    optrace_free(t);
    return t.id;
}

void add_false_handles(uint64_t live, uint64_t other_kind, bool takes_null)
{
    ADD(takes_null ? ODD : BAD, "null", "null_handle", {.id = 0});
    ADD_BAD("a small number", "forged_handle", {.id = 12345});
    ADD_BAD("all ones", "forged_handle", {.id = UINT64_MAX});
    ADD_BAD("a later generation", "forged_handle", {.id = live + (uint64_t)LARGE(50)});
    ADD_BAD("an unused slot", "forged_handle", {.id = live + (uint64_t)LARGE(27)});
    ADD_BAD("another kind", "wrong_handle_kind", {.id = other_kind});
}

static void add_tensors(bool takes_null)
{
    optrace_tensor one = optrace_empty(OPTRACE_F32, SHAPE(1));
    ADD_GOOD({.id = square(OPTRACE_F32)});
    ADD_GOOD({.id = square(OPTRACE_I64)});
    ADD_GOOD({.id = square(OPTRACE_BOOL)});
    ADD_GOOD({.id = optrace_empty(OPTRACE_F32, SHAPE(4)).id});
    ADD_GOOD({.id = optrace_empty(OPTRACE_I64, SHAPE(4)).id});
    ADD_GOOD({.id = optrace_scalar_int(1).id});
    ADD_ODD("f16", {.id = square(OPTRACE_F16)});
    ADD_ODD("a scalar NaN", {.id = optrace_scalar(NAN).id});
    ADD_ODD("no axes", {.id = optrace_empty(OPTRACE_F32, 0, NULL).id});
    ADD_ODD("no elements", {.id = optrace_empty(OPTRACE_F32, SHAPE(0, 4)).id});
    ADD_ODD("eight axes", {.id = optrace_empty(OPTRACE_F32, SHAPE(1, 1, 1, 1, 1, 1, 4, 4)).id});
    ADD_ODD("2^56 elements", {.id = optrace_expand(one, SHAPE(LARGE(54), 1, 4)).id});
    ADD_BAD("a freed one", "stale_handle", {.id = freed_tensor()});
    add_false_handles(one.id, optrace_new_event().id, takes_null);
}

/* Each serves as an input and as a weight. */
static void add_images(void)
{
    ADD_GOOD({.id = optrace_empty(OPTRACE_F32, SHAPE(4, 4, 2)).id});
    ADD_GOOD({.id = optrace_empty(OPTRACE_F32, SHAPE(4, 4, 2, 2)).id});
}

static void add_streams(bool takes_null)
{
    optrace_stream live = optrace_new_stream(), freed = optrace_new_stream();
    optrace_free_stream(freed);
    ADD_GOOD({.id = live.id});
    ADD_GOOD({.id = CURRENT.id});
    ADD_BAD("a freed one", "stale_handle", {.id = freed.id});
    add_false_handles(live.id, square(OPTRACE_F32), takes_null);
}

static void add_events(bool takes_null)
{
    optrace_event live = optrace_new_timing_event(), freed = optrace_new_event();
    optrace_record_event(live, CURRENT);
    optrace_free_event(freed);
    ADD_GOOD({.id = live.id});
    ADD_ODD("one that was never recorded", {.id = optrace_new_event().id});
    ADD_BAD("a freed one", "stale_handle", {.id = freed.id});
    add_false_handles(live.id, CURRENT.id, takes_null);
}

static void add_scopes(void)
{
    optrace_scope exited = optrace_enter_arena();
    optrace_exit(exited);
    open_scope = optrace_enter_race_policy(OPTRACE_RACES_REPAIR);
    ADD_GOOD({.id = open_scope.id});
    ADD_BAD("an exited one", "scope_order", {.id = exited.id});
    add_false_handles(open_scope.id, CURRENT.id, true);
}

static void add_ints(bool is_axis)
{
    static const int far[] = {OPTRACE_MAX_RANK + 1, -OPTRACE_MAX_RANK - 2, INT_MAX, INT_MIN};
    ADD_GOOD({.small = 0});
    ADD_GOOD({.small = 1});
    ADD_ODD("-1", {.small = -1});
    for (int i = 0; i < LIST_LENGTH(far); i++)
        ADD(is_axis ? BAD : ODD, far[i] < 0 ? "far below" : "far above", "bad_axis",
            {.small = far[i]});
}

static void add_int64s(bool is_count, bool is_sym)
{
    static const struct {
        int64_t value;
        const char *name;
    } numbers[] = {{1, NULL},
                   {2, NULL},
                   {0, "0"},
                   {-2, "-2"},
                   {LARGE(32), "2^32"},
                   {LARGE(58), "2^58"},
                   {-LARGE(58), "-2^58"},
                   {INT64_MAX, "the largest"},
                   {INT64_MIN, "the smallest"}};
    for (int i = 0; i < LIST_LENGTH(numbers); i++) {
        int64_t value = numbers[i].value;
        union slot slot = {.large = value};
        if (is_sym)
            slot.id = optrace_sym_const(value).id;
        if (optrace_error())
            optrace_clear_error(); /* a sym holds fewer bits */
        else if (!numbers[i].name)
            ADD_GOOD(slot);
        else
            ADD(is_count && (value < 0 || value > LARGE(56)) ? BAD : ODD, numbers[i].name, NULL,
                slot);
    }
    if (is_sym) {
        ADD_BAD("null", "null_handle", {.id = 0});
        ADD_BAD("a small number", "forged_handle", {.id = 12345});
        ADD_BAD("another kind", "wrong_handle_kind", {.id = CURRENT.id});
    }
}

static void add_doubles(void)
{
    ADD_GOOD({.real = 1});
    ADD_ODD("0", {.real = 0});
    ADD_ODD("NaN", {.real = NAN});
    ADD_ODD("infinity", {.real = INFINITY});
    ADD_ODD("-1e300", {.real = -1e300});
    ADD_ODD("1e19", {.real = 1e19});
    ADD_ODD("1e-320", {.real = 1e-320});
}

void add_choices(int first, int second)
{
    ADD_GOOD({.small = first});
    ADD_GOOD({.small = second});
    ADD_BAD("a negative one", NULL, {.small = -1});
    ADD_BAD("one past all", NULL, {.small = 100});
}

void add_false_lists(const void *items, bool is_rank)
{
    ADD_BAD("a null list", "bad_argument", {.small = 2}, {.pointer = NULL});
    ADD_BAD("a negative length", "bad_argument", {.small = -1}, {.pointer = items});
    ADD_ODD("an empty list", {.small = 0}, {.pointer = NULL});
    if (is_rank) {
        ADD_BAD("nine axes", "limit", {.small = OPTRACE_MAX_RANK + 1}, {.pointer = items});
        ADD_BAD("the largest rank", "limit", {.small = INT_MAX}, {.pointer = items});
    }
}

static void add_shapes(bool of_syms)
{
    static const struct {
        enum verdict verdict;
        const char *name;
        int64_t sizes[2];
    } shapes[] = {{GOOD, "a good one", {4, 4}},
                  {ODD, "a size of 0", {0, LARGE(56)}},
                  {ODD, "a size of -1", {-1, 4}},
                  {ODD, "2^56 elements", {LARGE(54), 4}},
                  {BAD, "a negative size", {-2, 4}},
                  {BAD, "two negative sizes", {-4, -4}},
                  {BAD, "a size past the limit", {LARGE(57), 4}},
                  {BAD, "sizes whose product wraps to 0", {LARGE(32), LARGE(32)}},
                  {BAD, "the largest size", {INT64_MAX, 4}},
                  {BAD, "the smallest size", {4, INT64_MIN}}};
    for (int i = 0; i < LIST_LENGTH(shapes); i++) {
        const int64_t *sizes = shapes[i].sizes;
        const void *items =
            of_syms ? pair_of(optrace_sym_const(sizes[0]).id, optrace_sym_const(sizes[1]).id)
                    : sizes;
        if (!optrace_error())
            ADD(shapes[i].verdict, shapes[i].name, NULL, {.small = 2}, {.pointer = items});
        optrace_clear_error();
    }
    if (of_syms)
        ADD_BAD("a null size", "null_handle", {.small = 2}, {.pointer = pair_of(0, 0)});
    add_false_lists(list->items[0].slots[1].pointer, true);
}

static void add_axes(void)
{
    static const int orders[][2] = {{1, 0}, {0, 0}, {0, 2}, {INT_MIN, 0}};
    ADD_GOOD({.small = 2}, {.pointer = orders[0]});
    for (int i = 1; i < LIST_LENGTH(orders); i++)
        ADD_BAD("no order of axes", "bad_axis", {.small = 2}, {.pointer = orders[i]});
    add_false_lists(orders[0], true);
}

static void add_tensor_lists(void)
{
    uint64_t good = square(OPTRACE_F32);
    const void *pair = pair_of(good, good);
    ADD_GOOD({.small = 2}, {.pointer = pair});
    struct samples *lists = list, seconds = {0};
    list = &seconds;
    add_tensors(false);
    list = lists;
    for (int i = 0; i < seconds.count; i++) {
        const struct sample *second = &seconds.items[i];
        ADD(second->verdict == BAD ? BAD : ODD, second->name, second->kind, {.small = 2},
            {.pointer = pair_of(good, second->slots[0].id)});
    }
    add_false_lists(pair, false);
}

static void add_strings(bool takes_null)
{
    static char long_name[100000];
    memset(long_name, 'n', sizeof long_name - 1);
    ADD_GOOD({.pointer = "races"});
    ADD_GOOD({.pointer = optrace_current_device()});
    ADD_GOOD({.pointer = "opencl"});
    ADD_ODD("an empty one", {.pointer = ""});
    ADD_ODD("a long one", {.pointer = long_name});
    ADD_ODD("a format and no UTF-8", {.pointer = "%s%n\"\n\xff"});
    ADD(takes_null ? ODD : BAD, "null", "bad_argument", {.pointer = NULL});
}

static void add_host_data(bool is_for_a_tensor)
{
    static float host[4 * 4];
    ADD_GOOD({.pointer = host}, {.bytes = sizeof host});
    ADD_BAD("null", "bad_argument", {.pointer = NULL}, {.bytes = sizeof host});
    if (!is_for_a_tensor)
        return;
    ADD_BAD("too few bytes", "bad_byte_count", {.pointer = host}, {.bytes = sizeof host - 1});
    ADD_BAD("the most bytes", "bad_byte_count", {.pointer = host}, {.bytes = SIZE_MAX});
}

static bool is_named(const struct parameter *parameter, const char *start)
{
    return strncmp(parameter->name, start, strlen(start)) == 0;
}

void make_samples(const char *op, const struct parameter *parameter, struct samples *samples)
{
    bool takes_null = parameter->takes_null;
    list = samples;
    list->count = 0;
    if (add_transform_samples(op, parameter) || add_code_samples(op, parameter) ||
        add_native_samples(op, parameter))
        return;
    switch (parameter->type) {
    case TYPE_PREDICATE:
    case TYPE_TENSOR:
        if (strncmp(op, "conv", strlen("conv")) == 0)
            add_images();
        add_tensors(takes_null);
        break;
    case TYPE_STREAM:
        add_streams(takes_null);
        break;
    case TYPE_EVENT:
        add_events(takes_null);
        break;
    case TYPE_SCOPE:
        add_scopes();
        break;
    case TYPE_INT:
        add_ints(is_named(parameter, "axis"));
        break;
    case TYPE_INT64:
    case TYPE_SYM:
        add_int64s(is_named(parameter, "length") || is_named(parameter, "classes"),
                   parameter->type == TYPE_SYM);
        break;
    case TYPE_DOUBLE:
        add_doubles();
        break;
    case TYPE_DTYPE:
        add_choices(OPTRACE_F32, OPTRACE_I64);
        break;
    case TYPE_RACE_POLICY:
        add_choices(OPTRACE_RACES_REPAIR, OPTRACE_RACES_OFF);
        break;
    case TYPE_SHAPE:
    case TYPE_SYMS:
        add_shapes(parameter->type == TYPE_SYMS);
        break;
    case TYPE_AXES:
        add_axes();
        break;
    case TYPE_TENSORS:
    case TYPE_TENSORS_IN:
        add_tensor_lists();
        break;
    case TYPE_STRING:
        add_strings(takes_null);
        break;
    case TYPE_BYTES_IN:
    case TYPE_BYTES_OUT:
        add_host_data(strcmp(op, "guard") != 0);
        break;
    case TYPE_BOOL:
        ADD_GOOD({.truth = true});
        ADD_GOOD({.truth = false});
        break;
    default:
        break;
    }
}

void end_samples(void)
{
    optrace_exit(open_scope);
    open_scope.id = 0;
    end_transform_samples();
    end_code_samples();
    id_count = 0;
}
