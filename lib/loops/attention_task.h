/* What the methods of attention share: a task's place, and its ways to the tensors. */
#ifndef OT_LOOPS_ATTENTION_TASK_H
#define OT_LOOPS_ATTENTION_TASK_H

#include "loops/node_builder.h"
#include "schedule/attention.h"

struct attention_task {
    struct builder *builder;
    struct loops *loops;
    const struct attention_schedule *schedule;
    struct port *operands[ATTENTION_OPERANDS], *mask, *result;
    optrace_dtype dtype;
    bool is_causal;
    bool mask_is_of_keys; /* it is the same for all of a task's queries */
    int rank;
    loop_ref batch[OPTRACE_MAX_RANK];
    loop_ref head, key_head; /* the first of its queries' heads, and that of their keys */
    loop_ref begin, end;     /* of the rows that it keeps */
    loop_ref piece, first_key, end_key;
    loop_ref queries, shift; /* a causal query sees the keys up to its own position plus this */
    loop_ref scale, zero;
};

struct head_row {
    loop_ref head, position;
};

static inline loop_ref index_of(const struct attention_task *task, int64_t value)
{
    return ot_loops_index(task->loops, value);
}

static inline loop_ref plus(const struct attention_task *task, loop_ref index, int64_t more)
{
    return COMPUTE(task->loops, ADD, index, index_of(task, more));
}

static inline loop_ref clamp_index(const struct attention_task *task, loop_ref index, loop_ref most)
{
    return EMIT(task->loops, MAX,
                OPERANDS(EMIT(task->loops, MIN, OPERANDS(index, most)), task->zero));
}

static inline loop_ref advance(const struct attention_task *task, loop_ref pointer, loop_ref steps,
                               int64_t stride)
{
    return EMIT(task->loops, ADDRESS,
                OPERANDS(pointer, COMPUTE(task->loops, MUL, steps, index_of(task, stride))));
}

static inline loop_ref real_of(const struct attention_task *task, double value)
{
    return ot_scalar_literal(&task->loops->handler, task->dtype, value).ref;
}

static inline loop_ref new_variable(const struct attention_task *task, int lanes, loop_ref first)
{
    return EMIT(task->loops, VARIABLE, .lanes = (uint8_t)lanes, OPERANDS(first));
}

static inline loop_ref get(const struct attention_task *task, loop_ref variable)
{
    return EMIT(task->loops, GET, OPERANDS(variable));
}

static inline void set(const struct attention_task *task, loop_ref variable, loop_ref value)
{
    EMIT(task->loops, SET, OPERANDS(variable, value));
}

/* It passes over a NaN, which the exponential then lets through. */
static inline loop_ref larger(const struct attention_task *task, loop_ref so_far, loop_ref score)
{
    return COMPUTE(task->loops, SELECT, COMPUTE(task->loops, LT, so_far, score), score, so_far);
}

static inline loop_ref exp_below(const struct attention_task *task, loop_ref score,
                                 loop_ref largest)
{
    return COMPUTE(task->loops, EXP, COMPUTE(task->loops, SUB, score, largest));
}

/* The largest of no scores. It is finite, so that a hidden score less this is no NaN. */
loop_ref ot_lowest_score(const struct attention_task *task);
/* The reciprocal of a sum of weights, or 0 for a query that sees no key. */
loop_ref ot_normaliser(const struct attention_task *task, loop_ref sum);

/* The query or key that is so far into the kept rows. Past their end it is the last one again. */
struct head_row ot_kept_row(const struct attention_task *task, loop_ref number);
/* The end of the task's keys that a kept query can see. */
loop_ref ot_end_of_seen_keys(const struct attention_task *task, loop_ref number);

/* These give and take the task's dtype. */
loop_ref ot_read_row(const struct attention_task *task, enum attention_operand operand,
                     struct head_row row, loop_ref column, int lanes);
void ot_write_row(const struct attention_task *task, struct head_row row, loop_ref column,
                  int lanes, loop_ref value);
/* What the mask adds to the scores of `count` keys. */
loop_ref ot_read_bias(const struct attention_task *task, struct head_row query, loop_ref key,
                      int lanes, loop_ref count);
/* Where the task's part of a result's row begins. */
loop_ref ot_first_result_column(const struct attention_task *task);
/* Does nothing unless the result has room for them. */
void ot_write_statistics(const struct attention_task *task, struct head_row query, loop_ref largest,
                         loop_ref sum);

/* Each in a file of its name. */
void ot_attend_by_rows(const struct attention_task *task);
void ot_attend_by_tiles(const struct attention_task *task);

#endif
