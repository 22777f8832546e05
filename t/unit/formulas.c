/* Formulas with no device: shapes, dtypes, refusals, handlers, text and interning. */
#include "conformance/support.h"

#include "api/formula.h"

#include <string.h>

#define FORMULA(name)                                                               \
    static void name##_of(const optrace_expr *in, optrace_expr *out);               \
    static void name(const optrace_expr *in, optrace_expr *out, const void *config) \
    {                                                                               \
        (void)config;                                                               \
        name##_of(in, out);                                                         \
    }                                                                               \
    static void name##_of(const optrace_expr *in, optrace_expr *out)

FORMULA(sum)
{
    out[0] = optrace_expr_add(in[0], in[1]);
}

FORMULA(gaussian)
{
    out[0] = optrace_expr_exp(optrace_expr_neg(optrace_expr_mul(in[0], in[0])));
}

FORMULA(looked_up)
{
    out[0] = optrace_expr_load(in[1], 1, &in[0]);
}

FORMULA(every_kind)
{
    optrace_expr at = optrace_expr_index(-1);
    optrace_expr fits = optrace_expr_lt(at, optrace_expr_size(in[1], 0));
    optrace_expr found = optrace_expr_load_masked(in[1], 1, &at, fits, optrace_expr_const(0.5));
    out[0] = optrace_expr_load_shifted(in[0], 2, (int64_t[]){1, -1}, found);
    out[1] = optrace_expr_cast(optrace_expr_const_int(7), OPTRACE_U8);
}

FORMULA(unshifted)
{
    out[0] = optrace_expr_load_shifted(in[0], 0, NULL, optrace_expr_const(0.5));
}

FORMULA(bit_flip)
{
    out[0] = optrace_expr_bitwise_not(in[0]);
}
enum { BIT_FLIP_LINE = __LINE__ - 2 };

FORMULA(mean_of_two)
{
    out[0] = optrace_expr_div(optrace_expr_add(in[0], in[1]), optrace_expr_const(2));
}

FORMULA(computed_source)
{
    out[0] = optrace_expr_size(optrace_expr_neg(in[0]), 0);
}

FORMULA(forgetful)
{
    (void)in, (void)out;
}

static optrace_expr leaked;

FORMULA(hoarder)
{
    out[0] = leaked.id ? optrace_expr_neg(leaked) : in[0];
    leaked = in[0];
}

FORMULA(doubling)
{
    out[0] = in[0];
    for (int i = 0; i < 100; i++)
        out[0] = optrace_expr_add(out[0], out[0]);
}

FORMULA(endless)
{
    for (out[0] = in[0]; out[0].id;)
        out[0] = optrace_expr_neg(out[0]);
}

static optrace_tensor applied(optrace_formula *formula, optrace_tensor a, optrace_tensor b)
{
    optrace_tensor result = {1};
    optrace_pointwise(formula, 2, (optrace_tensor[]){a, b}, 1, &result, NULL);
    return result;
}

static bool is(optrace_tensor t, optrace_dtype dtype, int rank, const int64_t *shape)
{
    bool ok = t.id && tensor_of(t)->dtype == dtype && tensor_of(t)->geometry.rank == rank;
    return ok && memcmp(tensor_of(t)->geometry.shape, shape, (size_t)rank * sizeof *shape) == 0;
}

static void test_shapes(optrace_tensor column, optrace_tensor row)
{
    expect(is(applied(sum, column, row), OPTRACE_F16, SHAPE(4, 5)), "inputs broadcast and promote");
    expect(is(applied(looked_up, column, row), OPTRACE_F16, SHAPE(4, 1)),
           "a table has no say in the shape");
    expect(is(applied(gaussian, column, row), OPTRACE_F32, SHAPE(4, 5)), "an unread input has");
    optrace_tensor none = optrace_empty(OPTRACE_I32, SHAPE(0, 1)), result;
    expect(is(applied(sum, none, row), OPTRACE_F16, SHAPE(0, 5)), "a shape may be empty");
    optrace_tensor one = optrace_empty(OPTRACE_I32, 0, NULL);
    expect(is(applied(unshifted, column, one), OPTRACE_F32, SHAPE(4, 1)) &&
               is(applied(unshifted, one, one), OPTRACE_F32, 0, (int64_t[]){0}),
           "a shifted load promotes with its other value, at any rank");
    optrace_tensor no_table = optrace_empty(OPTRACE_F32, SHAPE(0));
    expect(is(applied(looked_up, none, no_table), OPTRACE_F32, SHAPE(0, 1)),
           "an empty table serves no positions");
    applied(looked_up, column, no_table);
    expect_error("index_out_of_range", "in[1] has the shape [0]", "and is refused for any more");
    optrace_reduce(NULL, sum, -1, 1, &row, 1, &result, NULL);
    expect(is(result, OPTRACE_F32, SHAPE(1)), "f16 is reduced as f32");
    optrace_reduce(NULL, mean_of_two, 0, 1, &column, 1, &result, NULL);
    expect(is(result, OPTRACE_F32, SHAPE(1, 1)), "a result is as wide as what combine gives");
    optrace_reduce(NULL, sum, 0, 1, &none, 1, &result, NULL);
    expect_error("shape_mismatch", "is empty", "an empty axis is refused");
}

static void test_refusals(optrace_tensor column, optrace_tensor row)
{
    bool is_null = !applied(bit_flip, row, row).id;
    const char *message = optrace_error()->message;
    tap_ok(is_null && names_place(message, "formulas.c", BIT_FLIP_LINE) &&
               !applied(sum, row, row).id,
           "an error names the scalar op's line, and makes results null");
    expect_error("bad_dtype", "optrace_expr_bitwise_not", "and it names the op");
    applied(sum, row, optrace_empty(OPTRACE_F32, SHAPE(3)));
    expect_error("shape_mismatch", "in[1]", "inputs that do not broadcast");
    applied(looked_up, row, row);
    expect_error("bad_dtype", "not an integer", "an index that is a float");
    applied(looked_up, column, column);
    expect_error("shape_mismatch", "1 index", "too few indices");
    applied(computed_source, row, row);
    expect_error("bad_argument", "not an input", "a load from a computed value");
    applied(forgetful, row, row);
    expect_error("null_handle", "output 0", "an output that is not set");
    applied(hoarder, row, row);
    applied(hoarder, row, row);
    expect_error("stale_handle", "no value of this formula", "a value of an earlier formula");
    applied(endless, row, row);
    expect_error("limit", "65536 scalar ops", "a formula that never ends");
    applied(NULL, row, row);
    expect_error("bad_argument", "'formula' is NULL", "no formula");
    optrace_expr_const(1);
    expect_error("scope_order", "no formula is being made", "a scalar op outside a formula");
    optrace_tensor results[9];
    optrace_reduce(NULL, looked_up, 0, 1, &row, 1, results, NULL);
    expect_error("bad_argument", "'combine' has no position", "a load in combine");
    optrace_reduce(sum, sum, 0, 1, &row, 9, results, NULL);
    expect_error("limit", "limit of 8", "too many results of a reduction");
    optrace_reduce(NULL, sum, 0, 1, &row, 2, results, NULL);
    expect_error("bad_argument", "must equal", "too few inputs to stand for the results");
}

static bool reads(optrace_formula *formula, int outputs, optrace_formula_style style,
                  const char *wanted)
{
    char text[400] = "";
    int64_t length = optrace_format_formula(formula, 2, outputs, NULL, style, text, sizeof text);
    if (strcmp(text, wanted) != 0)
        tap_note("%s", text);
    return length == (int64_t)strlen(wanted) && strcmp(text, wanted) == 0;
}

static void test_text(void)
{
    expect(reads(every_kind, 2, OPTRACE_FORMULA_EXPRESSION,
                 "out0 = load_shifted(in0, [1, -1], load_masked(in1, [index(-1)], lt(index(-1), "
                 "size(in1, 0)), 0.5))\nout1 = cast(7, u8)\n"),
           "a formula as an expression");
    expect(reads(mean_of_two, 1, OPTRACE_FORMULA_LINES,
                 "tmp0 = 2.0\ntmp1 = add(in0, in1)\ntmp2 = div(tmp1, tmp0)\nout0 = tmp2\n") ||
               reads(mean_of_two, 1, OPTRACE_FORMULA_LINES,
                     "tmp0 = add(in0, in1)\ntmp1 = 2.0\ntmp2 = div(tmp0, tmp1)\nout0 = tmp2\n"),
           "and as lines, in whichever order C made the calls");
    char text[5];
    expect(optrace_format_formula(sum, 2, 1, NULL, OPTRACE_FORMULA_EXPRESSION, text, sizeof text) ==
                   21 &&
               strcmp(text, "out0") == 0,
           "a short buffer gets the start, and the length is the whole");
    optrace_format_formula(doubling, 1, 1, NULL, OPTRACE_FORMULA_EXPRESSION, NULL, 0);
    expect_error("limit", "bytes", "an expression of 2^100 terms is refused");
}

static optrace_expr count_calls(const optrace_expr_call *call, void *user)
{
    ++*(int *)user;
    return optrace_expr_forward(call);
}

static optrace_expr exp_by_exp2(const optrace_expr_call *call, void *user)
{
    (void)user;
    if (strcmp(call->op, "exp") != 0)
        return optrace_expr_forward(call);
    return optrace_expr_exp2(optrace_expr_mul(call->operands[0], optrace_expr_const(1.5)));
}

/* Its ids are the numbers themselves. */
static optrace_expr on_integers(const optrace_expr_call *call, void *user)
{
    (void)user;
    return (optrace_expr){strcmp(call->op, "add") == 0 ? call->operands[0].id + call->operands[1].id
                                                       : 0};
}

static void test_handlers(void)
{
    int below = 0, above = 0;
    optrace_scope outer = optrace_enter_expr_handler(count_calls, &below);
    optrace_scope middle = optrace_enter_expr_handler(exp_by_exp2, NULL);
    optrace_scope inner = optrace_enter_expr_handler(count_calls, &above);
    bool ok = reads(gaussian, 1, OPTRACE_FORMULA_EXPRESSION,
                    "out0 = exp2(mul(neg(mul(in0, in0)), 1.5))\n");
    expect(ok && above == 3 && below == 5, "handlers wrap one another, the innermost first");
    optrace_exit(inner);
    optrace_exit(middle);
    optrace_exit(outer);
    expect(reads(gaussian, 1, OPTRACE_FORMULA_EXPRESSION, "out0 = exp(neg(mul(in0, in0)))\n") &&
               below == 5,
           "and end with their scopes");
    optrace_scope own = optrace_enter_expr_handler(on_integers, NULL);
    optrace_expr result;
    sum((optrace_expr[]){{40}, {2}}, &result, NULL);
    optrace_exit(own);
    expect(result.id == 42, "a handler that forwards nothing needs no formula");
    optrace_expr_forward(&(optrace_expr_call){.op = "add"});
    expect_error("bad_argument", "running handler", "only a handler's own call can be forwarded");
}

static void test_interning(optrace_tensor row)
{
    struct formula_definition definition = {sum, .inputs = 2, .outputs = 1};
    const struct formula *first = ot_formula_make(&definition),
                         *again = ot_formula_make(&definition);
    definition.element = gaussian;
    const struct formula *other = ot_formula_make(&definition);
    ot_formula_release(again);
    optrace_tensor result;
    ot_formula_apply(first, 0, (optrace_tensor[]){row, row}, &result);
    expect(first == again && first != other && is(result, OPTRACE_F16, SHAPE(5)),
           "equal formulas are one, and it applies with no callback");
    ot_formula_release(first);
    ot_formula_release(other);
}

int main(void)
{
    prepare_process();
    optrace_scope arena = optrace_enter_arena(), fake = optrace_enter_fake();
    optrace_tensor column = optrace_empty(OPTRACE_I32, SHAPE(4, 1));
    optrace_tensor row = optrace_empty(OPTRACE_F16, SHAPE(5));
    test_shapes(column, row);
    test_refusals(column, row);
    test_text();
    test_handlers();
    test_interning(row);
    optrace_exit(fake);
    optrace_exit(arena);
    return tap_done();
}
