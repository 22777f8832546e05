#include "core/counter.h"

const char *const ot_counter_names[COUNTER_COUNT] = {
#define X(id, name) name,
    COUNTERS(X)
#undef X
};

_Atomic int64_t ot_counters[COUNTER_COUNT];
