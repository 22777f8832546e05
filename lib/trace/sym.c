#include "trace/sym.h"

#include "core/diagnostic.h"
#include "core/geometry.h"
#include "core/index_map.h"

#include <pthread.h>
#include <stdio.h>

#define PAYLOAD ((UINT64_C(1) << HANDLE_KIND_SHIFT) - 1)
#define SMALL_LIMIT (INT64_C(1) << (HANDLE_KIND_SHIFT - 1))

enum { MAX_LARGE = 1 << 20 };

/* The few constants that do not fit in an id, such as INT64_MAX for the end of a slice. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static ARRAY(int64_t) large;
static struct index_map large_by_value;

/* A traced size's payload is a round, then an index. */
static _Thread_local struct {
    ARRAY(int64_t) values;
    uint64_t round;
    int depth;
} traced;

static optrace_sym sym_of(enum handle_kind kind, uint64_t payload)
{
    return (optrace_sym){(uint64_t)kind << HANDLE_KIND_SHIFT | (payload & PAYLOAD)};
}

static optrace_sym large_constant(int64_t value)
{
    pthread_mutex_lock(&lock);
    uint32_t *index =
        large.count < MAX_LARGE ? index_map_at(&large_by_value, (uint64_t)value) : NULL;
    if (index && *index == NO_INDEX && ARRAY_PUSH(large, value))
        *index = large.count - 1;
    uint32_t found = index ? *index : NO_INDEX;
    pthread_mutex_unlock(&lock);
    if (found != NO_INDEX)
        return sym_of(HANDLE_LARGE_SIZE, found);
    ot_fail(FAIL_LIMIT, "the limit of 2^20 different sizes beyond 2^59 is reached");
    return (optrace_sym){0};
}

optrace_sym ot_sym_constant(int64_t value)
{
    if (value < -SMALL_LIMIT || value >= SMALL_LIMIT)
        return large_constant(value);
    return sym_of(HANDLE_SMALL_SIZE, (uint64_t)(value + SMALL_LIMIT));
}

optrace_sym ot_sym_traced(int64_t value)
{
    if (!ARRAY_PUSH(traced.values, value))
        return (optrace_sym){0};
    return sym_of(HANDLE_TRACED_SIZE, traced.round << 32 | (traced.values.count - 1));
}

void ot_begin_traced_syms(void)
{
    static _Atomic uint64_t rounds;
    if (traced.depth++ == 0)
        traced.round = ++rounds & PAYLOAD >> 32;
}

void ot_end_traced_syms(void)
{
    if (--traced.depth == 0)
        traced.values.count = 0;
}

void ot_sym_leave_thread(void)
{
    ARRAY_RELEASE(traced.values);
}

static bool find_large(uint64_t index, int64_t *value)
{
    pthread_mutex_lock(&lock);
    bool exists = index < large.count;
    *value = exists ? large.items[index] : 0;
    pthread_mutex_unlock(&lock);
    return exists;
}

bool ot_sym_find(optrace_sym size, int64_t *value)
{
    uint64_t payload = size.id & PAYLOAD;
    switch (handle_kind_of(size.id)) {
    case HANDLE_SMALL_SIZE:
        *value = (int64_t)payload - SMALL_LIMIT;
        return true;
    case HANDLE_LARGE_SIZE:
        return find_large(payload, value);
    case HANDLE_TRACED_SIZE:
        if (payload >> 32 != traced.round || (uint32_t)payload >= traced.values.count)
            return false;
        *value = traced.values.items[(uint32_t)payload];
        return true;
    default:
        return false;
    }
}

bool ot_check_sym(optrace_sym size, const char *parameter)
{
    int64_t value;
    if (ot_sym_find(size, &value))
        return true;
    if (handle_kind_of(size.id) == HANDLE_TRACED_SIZE)
        return ot_fail_with_hint(FAIL_STALE_HANDLE, "let a size leave a body as one of its results",
                                 "'%s' is a size of a body that is not running on this thread",
                                 parameter);
    ot_handle_refuse(size.id, HANDLE_LARGE_SIZE, parameter);
    return false;
}

bool ot_check_syms(int rank, const optrace_sym *sizes, const char *parameter)
{
    if (!ot_check_list(rank, sizes, parameter))
        return false;
    for (int axis = 0; axis < rank; axis++) {
        int64_t value;
        if (ot_sym_find(sizes[axis], &value))
            continue;
        char name[64];
        snprintf(name, sizeof name, "%s[%d]", parameter, axis);
        return ot_check_sym(sizes[axis], name);
    }
    return true;
}

int64_t ot_sym_concrete(optrace_sym size)
{
    int64_t value = 0;
    ot_sym_find(size, &value);
    return value;
}

struct sym_values ot_syms_values(int rank, const optrace_sym *sizes)
{
    struct sym_values values = {0};
    for (int axis = 0; axis < rank; axis++)
        values.sizes[axis] = ot_sym_concrete(sizes[axis]);
    return values;
}
