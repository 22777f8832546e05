/* What an optrace_sym stands for. A constant holds its value in its id. One that a traced body has
 * computed has an id of its own, so that the body's calls can be told apart by what they take. */
#ifndef OT_TRACE_SYM_H
#define OT_TRACE_SYM_H

#include "core/handle.h"

#include <optrace.h>

struct sym_values {
    int64_t sizes[OPTRACE_MAX_RANK];
};

/* These give null after a failure. */
optrace_sym ot_sym_constant(int64_t value);
/* Valid until the thread's outermost ot_end_traced_syms. */
optrace_sym ot_sym_traced(int64_t value);

void ot_begin_traced_syms(void);
void ot_end_traced_syms(void);
void ot_sym_leave_thread(void);

/* False, with no error, if it is no size that can be used here. */
bool ot_sym_find(optrace_sym size, int64_t *value);
bool ot_check_sym(optrace_sym size, const char *parameter);
bool ot_check_syms(int rank, const optrace_sym *sizes, const char *parameter);

/* For sizes that have been checked. */
int64_t ot_sym_concrete(optrace_sym size);
struct sym_values ot_syms_values(int rank, const optrace_sym *sizes);

static inline bool sym_is_constant(uint64_t id)
{
    return handle_is_size(id) && handle_kind_of(id) != HANDLE_TRACED_SIZE;
}

#endif
