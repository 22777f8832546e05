/* What the generated wrappers and the implementations of the public functions share. */
#ifndef OT_API_CALL_H
#define OT_API_CALL_H

#include "api/op_value.h"
#include "core/fork.h"
#include "op_impl.h"
#include "trace/placement.h"

/* As ot_failed, but it shares its lookup of the thread's variables with ot_call_begin. */
static ALWAYS_INLINE bool ot_call_is_refused(void)
{
    const struct context *context = held_in_register(&ot_context);
    return __builtin_expect(context->call ? context->call->status != OPTRACE_OK : ot_failed(),
                            false);
}

/* Errors and reports name the outermost call, which is the one that the user made. */
static ALWAYS_INLINE struct context *ot_call_begin(enum op op, call_site site)
{
    struct context *context = current_context();
    if (context->call_depth++ == 0) {
        site = context->forced_site ? context->forced_site : site;
        context->origin =
            (struct origin){site_with_label(site, context->ambient.label), (uint16_t)op};
        context->call->op = ot_ops[op].name;
        context->call->site = context->origin.site;
    }
    return context;
}

/* An eager call runs here, so a composite op is one fused plan even outside a trace. The call
 * lasts until then, or a callback that asks for the error would run the plan again. */
static ALWAYS_INLINE bool ot_call_end(struct context *context)
{
    if (context->call_depth == 1) {
        if (context->displaced)
            ot_end_moved_call(context);
        if (context->ambient.handler->runs_each_call && !recorder_is_empty(&context->recorder))
            ot_recorder_flush(&context->recorder, NULL);
        context->call->op = NULL;
    }
    context->call_depth--;
    return context->call->status == OPTRACE_OK;
}

static ALWAYS_INLINE uint64_t ot_call_end_with_handle(struct context *context, uint64_t id)
{
    if (ot_call_end(context))
        return id;
    if (id)
        ot_free_handle(id, handle_kind_of(id), "result");
    return 0;
}

/* For a call that gives its results through pointers, any of which may be null.
 * They are made null first, and again if the call fails. */
void ot_clear_results(int count, optrace_tensor *const *results);
optrace_status ot_call_end_with_results(struct context *context, int count,
                                        optrace_tensor *const *results);

/* In observe.c. For the end of a call, if the context dumps or has an observer. */
__attribute__((cold)) void ot_observe_call(struct context *context, enum op op,
                                           const union op_value *arguments, union op_value result);

/* A composite op's own handles are freed when it ends, all but its result. */
bool ot_composite_begin(struct context *context);
optrace_tensor ot_composite_end(struct context *context, optrace_tensor result);

bool ot_check_access(optrace_access access);
bool ot_check_dtype(optrace_dtype dtype);
bool ot_check_pointer(const void *pointer, const char *parameter);
bool ot_check_race_policy(optrace_race_policy policy);
bool ot_check_tensors(int count, const optrace_tensor *tensors, const char *parameter);
struct stream *ot_stream_or_current(struct context *context, optrace_stream stream,
                                    const char *parameter);

/* The dtype that a pointwise op converts these operands to, and its result's. */
bool ot_pointwise_dtypes(enum op op, struct tensor *const *operands, optrace_dtype *work,
                         optrace_dtype *result);
optrace_tensor ot_apply_pointwise(struct context *context, enum op op,
                                  struct tensor *const *operands);
/* For a scan too. */
optrace_tensor ot_apply_reduction(struct context *context, enum op op, struct tensor *a, int axis);
/* Gives a new tensor that the request has computed. */
struct tensor *ot_compute(struct context *context, struct request *request, optrace_dtype dtype,
                          int rank, const int64_t *shape);
/* For a composite op: a product's operand, rounded if autocast is on. */
optrace_tensor ot_autocast(optrace_tensor a);
/* For one that has computed in a wider dtype than a's: its result, rounded unless autocast is on.
 */
optrace_tensor ot_narrowed(optrace_tensor result, optrace_tensor a);
/* In devices.c. The shapes have been checked. */
void ot_copy_across(struct context *context, struct tensor *dst, struct tensor *src);
/* Gives a row-major copy, broadcast to a shape. */
struct tensor *ot_converted(struct context *context, struct tensor *a, optrace_dtype dtype,
                            const struct geometry *shape);

static inline optrace_scope handle_of_scope(const struct scope *scope)
{
    return (optrace_scope){scope ? scope->id : 0};
}

/* For a composite op, whose arguments have been checked. */
static inline const struct tensor *tensor_of(optrace_tensor handle)
{
    return handle_slot_at(handle.id)->object;
}

#endif
