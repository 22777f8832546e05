/* Sizes are polynomials in atoms, with their terms in graded lexicographic order. So a polynomial
 * has one form, and long division finds a quotient if there is one. */
#include "size/table.h"

#include <inttypes.h>

/* A polynomial's first term. The monomial of a constant is 1. */
struct term {
    int64_t coefficient;
    struct size monomial, rest;
};

static struct term first_term(struct size size)
{
    if (size_is_constant(size))
        return (struct term){size.bits / 2, size_of(1), size_of(0)};
    const struct size_expression *term = size_expression_of(size);
    return (struct term){term->number, term->left, term->right};
}

static struct size_table *table_of(struct size a, struct size b)
{
    return size_expression_of(size_is_constant(a) ? b : a)->table;
}

static struct size first_atom(struct size monomial, struct size *others)
{
    const struct size_expression *product = size_expression_of(monomial);
    bool is_product = product->kind == EXPRESSION_PRODUCT;
    *others = is_product ? product->right : size_of(1);
    return is_product ? product->left : monomial;
}

static int64_t degree_of(struct size monomial)
{
    return size_is_constant(monomial) ? 0 : size_expression_of(monomial)->degree;
}

static int64_t compare_monomials(struct size a, struct size b)
{
    int64_t order = degree_of(a) - degree_of(b);
    while (order == 0 && !size_is_constant(a))
        order = (int64_t)size_expression_of(first_atom(a, &a))->index -
                size_expression_of(first_atom(b, &b))->index;
    return order;
}

static struct size multiply_monomials(struct size a, struct size b)
{
    if (size_is_constant(a) || size_is_constant(b))
        return size_is_constant(a) ? b : a;
    struct size a_others, b_others;
    struct size a_first = first_atom(a, &a_others), b_first = first_atom(b, &b_others);
    if (compare_monomials(a_first, b_first) < 0)
        return multiply_monomials(b, a);
    return ot_size_intern(table_of(a, b), EXPRESSION_PRODUCT, 0, a_first,
                          multiply_monomials(a_others, b));
}

static bool divide_monomials(struct size a, struct size b, struct size *quotient)
{
    *quotient = size_of(1);
    while (!size_is_constant(a) && !size_is_constant(b)) {
        struct size b_others, atom = first_atom(a, &a);
        if (size_equal(atom, first_atom(b, &b_others)))
            b = b_others;
        else
            *quotient = multiply_monomials(*quotient, atom);
    }
    *quotient = multiply_monomials(*quotient, a);
    return size_is_constant(b);
}

/* Gives sum + coefficient * monomial * factor. */
static struct size add_product(struct size_table *table, struct size sum, int64_t coefficient,
                               struct size monomial, struct size factor)
{
    if (size_is(factor, 0) || coefficient == 0)
        return sum;
    struct term old = first_term(sum), added = first_term(factor);
    added.monomial = multiply_monomials(added.monomial, monomial);
    int64_t order = compare_monomials(old.monomial, added.monomial), scaled;
    if (order > 0)
        return ot_size_intern(table, EXPRESSION_TERM, old.coefficient, old.monomial,
                              add_product(table, old.rest, coefficient, monomial, factor));
    if (__builtin_mul_overflow(added.coefficient, coefficient, &scaled) ||
        scaled >= SIZE_UNBOUNDED / 2 || scaled <= -SIZE_UNBOUNDED / 2) {
        table->has_failed = true;
        return sum;
    }
    scaled += order == 0 ? old.coefficient : 0;
    if (size_is_constant(added.monomial))
        return size_of(scaled);
    struct size rest =
        add_product(table, order ? sum : old.rest, coefficient, monomial, added.rest);
    return scaled ? ot_size_intern(table, EXPRESSION_TERM, scaled, added.monomial, rest) : rest;
}

static struct size multiply(struct size_table *table, struct size a, struct size b)
{
    struct size product = size_of(0);
    for (struct term term; !size_is(a, 0); a = term.rest) {
        term = first_term(a);
        product = add_product(table, product, term.coefficient, term.monomial, b);
    }
    return product;
}

bool ot_size_divide(struct size size, struct size divisor, struct size *quotient)
{
    struct term by = first_term(divisor);
    *quotient = size_of(0);
    if (size_is_constant(size) && size_is_constant(divisor) && by.coefficient) {
        *quotient = size_of(size_actual(size) / by.coefficient);
        return size_actual(size) % by.coefficient == 0;
    }
    while (by.coefficient && !size_is(size, 0)) {
        struct term term = first_term(size);
        struct size monomial;
        if (term.coefficient % by.coefficient ||
            !divide_monomials(term.monomial, by.monomial, &monomial))
            return false;
        int64_t coefficient = term.coefficient / by.coefficient;
        if (size_is_constant(size) && size_is_constant(divisor)) {
            *quotient = size_add(*quotient, size_of(coefficient));
            return true;
        }
        struct size_table *table = table_of(size, divisor);
        *quotient = add_product(table, *quotient, coefficient, monomial, size_of(1));
        size = add_product(table, size, -coefficient, monomial, divisor);
        if (table->has_failed)
            return false;
    }
    return by.coefficient;
}

static struct size atom(enum expression_kind kind, struct size a, struct size b)
{
    struct size_table *table = table_of(a, b);
    struct size made = ot_size_intern(table, kind, 0, a, b);
    if (size_low(made) == size_high(made))
        return size_of(size_low(made));
    return ot_size_intern(table, EXPRESSION_TERM, 1, made, size_of(0));
}

static struct size combine(enum size_operator op, struct size a, struct size b)
{
    struct size result;
    if (op == SIZE_ADD || op == SIZE_SUB)
        return add_product(table_of(a, b), a, op == SIZE_ADD ? 1 : -1, size_of(1), b);
    if (op == SIZE_MUL)
        return multiply(table_of(a, b), a, b);
    if (op == SIZE_CEIL_DIV)
        return ot_size_divide(a, b, &result) ? result : atom(EXPRESSION_CEIL_DIV, a, b);
    result = size_sub(b, a);
    if (size_low(result) >= 0 || size_high(result) <= 0)
        return (size_low(result) >= 0) == (op == SIZE_LESSER) ? a : b;
    return atom(op == SIZE_LESSER ? EXPRESSION_MIN : EXPRESSION_MAX, a, b);
}

struct size ot_size_apply(enum size_operator op, struct size a, struct size b)
{
    struct size result = combine(op, a, b);
    if (!table_of(a, b)->has_failed)
        return result;
    static struct size (*const of_constants[])(struct size, struct size) = {
        size_add, size_sub, size_mul, size_ceil_div, size_min, size_max};
    return of_constants[op](size_of(size_actual(a)), size_of(size_actual(b)));
}

struct size_values ot_size_values(struct size size)
{
    return size_expression_of(size)->values;
}

bool ot_size_is_multiple(struct size size, int64_t divisor)
{
    struct term term = first_term(size);
    return term.coefficient % divisor == 0 && size_is_multiple(term.rest, divisor);
}

bool ot_size_at_most(struct size a, struct size b)
{
    bool answer = size_actual(a) <= size_actual(b);
    struct size margin = answer ? size_sub(b, a) : size_sub(a, size_add(b, size_of(1)));
    if (!size_is_constant(margin) && size_low(margin) < 0)
        size_expression_of(margin)->is_condition = true;
    return answer;
}

int64_t ot_size_fix(struct size size)
{
    struct size actual = size_of(size_actual(size));
    size_at_most(size, actual);
    size_at_most(actual, size);
    return size_actual(size);
}

void ot_size_print(struct size size, struct text *out)
{
    if (size_is_constant(size)) {
        ot_text_printf(out, "%" PRId64, size.bits / 2);
        return;
    }
    static const char *const opening[] = {"s", "ceil_div(", "min(", "max(", "", ""};
    const struct size_expression *expression = size_expression_of(size);
    bool is_term = expression->kind == EXPRESSION_TERM, is_symbol = !expression->kind;
    ot_text_add(out, opening[expression->kind]);
    if (is_symbol || (is_term && expression->number != 1))
        ot_text_printf(out, "%" PRId64 "%s", expression->number, is_term ? " * " : "");
    if (!is_symbol)
        ot_size_print(expression->left, out);
    if (is_symbol || (is_term && size_is(expression->right, 0)))
        return;
    bool is_call = expression->kind < EXPRESSION_PRODUCT;
    ot_text_add(out, is_call ? ", " : is_term ? " + " : " * ");
    ot_size_print(expression->right, out);
    ot_text_add(out, is_call ? ")" : "");
}
