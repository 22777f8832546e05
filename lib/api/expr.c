/* The public scalar ops. Each call passes through the thread's handlers, the innermost first, and
 * then becomes a step of the expression that is being made. */
#include "api/formula.h"

/* An id is a builder's serial number and a value's. The top bits are clear, as in no handle. */
enum { VALUE_BITS = 20, SERIAL_BITS = HANDLE_KIND_SHIFT - VALUE_BITS };
_Static_assert(MAX_FORMULA_ARGUMENTS + MAX_FORMULA_STEPS < 1 << VALUE_BITS,
               "a value fits in an id");

struct builder {
    struct expression *expression;
    uint64_t first_id;
};

struct expr_call {
    optrace_expr_call public;
    enum op op;
    const char *name;
    call_site site;
};

struct expr_handler {
    optrace_expr_handler *function;
    void *user;
};

_Thread_local bool ot_formula_is_built_in;

static atomic_uint_fast64_t builder_count;
static _Thread_local const struct builder *builder;
static _Thread_local const struct expr_call *handled_call;

static uint32_t value_count(const struct expression *expression)
{
    return expression->input_count + expression->steps.count;
}

static bool find_value(optrace_expr value, const char *role, int position, uint32_t *index)
{
    *index = (uint32_t)(value.id - builder->first_id);
    if (!value.id)
        return ot_fail_with_hint(FAIL_NULL_HANDLE,
                                 "a callback sets every output to a value it has made",
                                 "%s %d is null, where a value is needed", role, position);
    return value.id - builder->first_id < value_count(builder->expression) ||
           ot_fail_with_hint(FAIL_STALE_HANDLE, "a value lasts until its callback returns",
                             "%s %d is no value of this formula", role, position);
}

static bool takes_an_input(enum op op)
{
    return op == OP_EXPR_SIZE || op == OP_EXPR_LOAD || op == OP_EXPR_LOAD_MASKED ||
           op == OP_EXPR_LOAD_SHIFTED;
}

static bool add_step(const struct expr_call *call)
{
    if (!builder)
        return ot_fail_with_hint(FAIL_SCOPE_ORDER,
                                 "call it in a callback of optrace_pointwise or optrace_reduce",
                                 "no formula is being made on this thread");
    const optrace_expr_call *given = &call->public;
    struct expression *expression = builder->expression;
    struct formula_step step = {call->name, call->site, (uint16_t)call->op,
                                (uint8_t)given->operand_count,
                                .number_count = (uint8_t)given->integer_count};
    for (int i = 0; i < given->operand_count; i++)
        if (!find_value(given->operands[i], "operand", i, &step.operands[i]))
            return false;
    for (int i = 0; i < given->integer_count; i++)
        step.numbers[i].whole = given->integers[i];
    if (call->op == OP_EXPR_CONST)
        step.numbers[0].real = given->real;
    if (takes_an_input(call->op) && step.operands[0] >= expression->input_count)
        return ot_fail_with_hint(FAIL_ARGUMENT, "pass one of the callback's in[i]",
                                 "'input' is a computed value, not an input");
    if (expression->steps.count == MAX_FORMULA_STEPS)
        return ot_fail(FAIL_LIMIT, "the formula passes the limit of %d scalar ops",
                       MAX_FORMULA_STEPS);
    return ARRAY_PUSH(expression->steps, step);
}

/* While a handler runs, the one that it wraps is the thread's. */
static optrace_expr hand_over(struct context *context, const struct expr_call *call)
{
    uint32_t place = context->ambient.expr_handler;
    const struct scope *scope = &context->scopes.items[place - 1];
    struct expr_handler handler = *(const struct expr_handler *)scope->subject;
    uint64_t scope_id = scope->id;
    const struct expr_call *outer_call = handled_call;
    context->ambient.expr_handler = scope->outer.expr_handler;
    handled_call = call;
    optrace_expr result = handler.function(&call->public, handler.user);
    handled_call = outer_call;
    if (handle_find(scope_id, HANDLE_SCOPE))
        context->ambient.expr_handler = place;
    return result;
}

static optrace_expr dispatch(const struct expr_call *call)
{
    if (ot_failed() || fork_forbids(call->name))
        return (optrace_expr){0};
    struct context *context = current_context();
    if (context->ambient.expr_handler && !ot_formula_is_built_in)
        return hand_over(context, call);
    struct call_state before =
        blame_call((struct call_state){.op = call->name, .site = call->site});
    bool ok = add_step(call);
    blame_call(before);
    return (optrace_expr){ok ? builder->first_id + value_count(builder->expression) - 1 : 0};
}

static optrace_expr make_call(enum op op, const char *name, call_site site, optrace_expr_call given)
{
    given.op = name + sizeof "expr_" - 1;
    return dispatch(&(struct expr_call){given, op, name, site_in_program(site)});
}

optrace_expr ot_expr_apply(enum op op, const char *name, call_site site,
                           const optrace_expr *operands)
{
    return make_call(
        op, name, site,
        (optrace_expr_call){.operand_count = ot_ops[op].parameter_count, .operands = operands});
}

/* With one integer, and an operand unless that is null. */
static optrace_expr call_with_integer(enum op op, call_site site, const optrace_expr *operand,
                                      int64_t integer)
{
    return make_call(op, ot_ops[op].name, site,
                     (optrace_expr_call){.operand_count = operand != NULL,
                                         .operands = operand,
                                         .integer_count = 1,
                                         .integers = &integer});
}

optrace_expr optrace_expr_const(double value)
{
    return make_call(OP_EXPR_CONST, ot_ops[OP_EXPR_CONST].name, CALLER_SITE,
                     (optrace_expr_call){.real = value});
}

optrace_expr optrace_expr_const_int(int64_t value)
{
    return call_with_integer(OP_EXPR_CONST_INT, CALLER_SITE, NULL, value);
}

optrace_expr optrace_expr_index(int axis)
{
    return call_with_integer(OP_EXPR_INDEX, CALLER_SITE, NULL, axis);
}

optrace_expr optrace_expr_size(optrace_expr input, int axis)
{
    return call_with_integer(OP_EXPR_SIZE, CALLER_SITE, &input, axis);
}

optrace_expr optrace_expr_cast(optrace_expr a, optrace_dtype dtype)
{
    struct call_state before = blame_op(OP_EXPR_CAST, CALLER_SITE);
    ot_check_dtype(dtype);
    blame_call(before);
    return call_with_integer(OP_EXPR_CAST, CALLER_SITE, &a, dtype);
}

static bool check_list(enum op op, call_site site, int rank, const void *list)
{
    struct call_state before = blame_op(op, site);
    bool ok = ot_check_list(rank, list, ot_ops[op].parameters[1].name);
    blame_call(before);
    return ok;
}

/* The operands are the input, the indices, and those in `more`. */
static optrace_expr load(enum op op, call_site site, optrace_expr input, int rank,
                         const optrace_expr *indices, int more_count, const optrace_expr *more)
{
    if (!check_list(op, site, rank, indices))
        return (optrace_expr){0};
    optrace_expr operands[MAX_STEP_OPERANDS] = {input};
    for (int i = 0; i < rank + more_count; i++)
        operands[1 + i] = i < rank ? indices[i] : more[i - rank];
    return make_call(
        op, ot_ops[op].name, site,
        (optrace_expr_call){.operand_count = 1 + rank + more_count, .operands = operands});
}

optrace_expr optrace_expr_load(optrace_expr input, int rank, const optrace_expr *indices)
{
    return load(OP_EXPR_LOAD, CALLER_SITE, input, rank, indices, 0, NULL);
}

optrace_expr optrace_expr_load_masked(optrace_expr input, int rank, const optrace_expr *indices,
                                      optrace_expr mask, optrace_expr other)
{
    return load(OP_EXPR_LOAD_MASKED, CALLER_SITE, input, rank, indices, 2,
                (optrace_expr[]){mask, other});
}

optrace_expr optrace_expr_load_shifted(optrace_expr input, int rank, const int64_t *shifts,
                                       optrace_expr other)
{
    if (!check_list(OP_EXPR_LOAD_SHIFTED, CALLER_SITE, rank, shifts))
        return (optrace_expr){0};
    return make_call(OP_EXPR_LOAD_SHIFTED, ot_ops[OP_EXPR_LOAD_SHIFTED].name, CALLER_SITE,
                     (optrace_expr_call){.operand_count = 2,
                                         .operands = (optrace_expr[]){input, other},
                                         .integer_count = rank,
                                         .integers = shifts});
}

optrace_expr optrace_expr_forward(const optrace_expr_call *call)
{
    if (handled_call && call == &handled_call->public)
        return dispatch(handled_call);
    struct call_state before = blame_op(OP_EXPR_FORWARD, CALLER_SITE);
    ot_fail_with_hint(FAIL_ARGUMENT, "to make another call, use its optrace_expr_ function",
                      "'call' is not the one that the running handler was given");
    blame_call(before);
    return (optrace_expr){0};
}

static void free_handler(struct context *context, struct scope *scope)
{
    (void)context;
    ot_free(scope->subject);
}

optrace_scope ot_op_enter_expr_handler(struct context *context, optrace_expr_handler *handler,
                                       void *user)
{
    void *subject =
        ot_duplicate(&(struct expr_handler){handler, user}, sizeof(struct expr_handler));
    struct scope *scope = subject ? ot_scope_enter(context, false) : NULL;
    if (!scope) {
        ot_free(subject);
        return (optrace_scope){0};
    }
    scope->subject = subject;
    scope->finish = free_handler;
    context->ambient.expr_handler = context->scopes.count;
    return (optrace_scope){scope->id};
}

bool ot_expression_make(struct expression *expression, optrace_formula *callback,
                        const void *config, int inputs, int outputs)
{
    *expression = (struct expression){.input_count = (uint32_t)inputs};
    uint64_t serial = atomic_fetch_add_explicit(&builder_count, 1, memory_order_relaxed);
    struct builder own = {expression, (serial % ((UINT64_C(1) << SERIAL_BITS) - 1) + 1)
                                          << VALUE_BITS};
    optrace_expr in[MAX_FORMULA_ARGUMENTS], out[MAX_FORMULA_ARGUMENTS];
    for (int i = 0; i < inputs; i++)
        in[i].id = own.first_id + (uint64_t)i;
    for (int i = 0; i < outputs; i++)
        out[i].id = callback ? 0 : own.first_id + (uint64_t)i;
    const struct builder *outer = builder;
    builder = &own;
    struct call_state call = ot_call;
    if (callback)
        callback(in, out, config);
    blame_call(call);
    bool ok = !ot_failed() && ARRAY_RESERVE(expression->outputs, (size_t)outputs);
    for (int i = 0; ok && i < outputs; i++)
        ok = find_value(out[i], "output", i,
                        &expression->outputs.items[expression->outputs.count++]);
    builder = outer;
    return ok;
}

void ot_expression_release(struct expression *expression)
{
    ARRAY_RELEASE(expression->steps);
    ARRAY_RELEASE(expression->outputs);
}
