#include "size/table.h"

#include <stddef.h>

enum { MAX_EXPRESSIONS = 1 << 16 };

static int64_t clamped(int64_t value)
{
    return max_i64(-SIZE_UNBOUNDED, min_i64(value, SIZE_UNBOUNDED));
}

static int64_t times(int64_t a, int64_t b)
{
    int64_t product;
    if (__builtin_mul_overflow(a, b, &product))
        return (a < 0) == (b < 0) ? SIZE_UNBOUNDED : -SIZE_UNBOUNDED;
    return clamped(product);
}

static bool is_bounded(int64_t value)
{
    return value > -SIZE_UNBOUNDED && value < SIZE_UNBOUNDED;
}

static int64_t apply(const struct size_expression *expression, int64_t a, int64_t b)
{
    switch ((enum expression_kind)expression->kind) {
    case EXPRESSION_CEIL_DIV:
        return a < 0 || b < 1 ? SIZE_UNBOUNDED : ceil_div(a, b);
    case EXPRESSION_MIN:
        return min_i64(a, b);
    case EXPRESSION_MAX:
        return max_i64(a, b);
    case EXPRESSION_PRODUCT:
        return times(a, b);
    default:
        a = times(expression->number, a);
        return is_bounded(a) ? clamped(a + b) : a;
    }
}

static struct size_values values_of(struct size size)
{
    return (struct size_values){size_hint(size), size_low(size), size_high(size),
                                size_actual(size)};
}

/* Each operation is monotonic in either operand, so its extremes are at the corners. */
static struct size_values bounds_of(const struct size_expression *expression)
{
    struct size_values a = values_of(expression->left), b = values_of(expression->right);
    struct size_values result = {apply(expression, a.hint, b.hint), SIZE_UNBOUNDED, -SIZE_UNBOUNDED,
                                 apply(expression, a.actual, b.actual)};
    if (!is_bounded(result.hint))
        result.hint = result.actual;
    if (expression->kind == EXPRESSION_CEIL_DIV) {
        a.low = max_i64(a.low, 0);
        b.low = max_i64(b.low, 1);
    }
    for (int corner = 0; corner < 4; corner++) {
        int64_t value = apply(expression, corner & 1 ? a.high : a.low, corner & 2 ? b.high : b.low);
        result.low = min_i64(result.low, value);
        result.high = max_i64(result.high, value);
    }
    return result;
}

static struct size size_at(const struct size_expression *expression)
{
    return (struct size){(int64_t)(uintptr_t)expression + 1};
}

static struct size add_expression(const struct size_expression *wanted)
{
    struct size_table *table = wanted->table;
    struct size_expression *made = NULL;
    if (is_bounded(wanted->values.actual) && table->expressions.count < MAX_EXPRESSIONS &&
        ARRAY_RESERVE(table->expressions, 1) && (made = ot_duplicate(wanted, sizeof *wanted)))
        HASH_ADD(hh, table->by_key, kind, offsetof(struct size_expression, values), made);
    if (!made || !made->hh.tbl) {
        ot_free(made);
        table->has_failed = true;
        return size_of(wanted->values.actual);
    }
    made->index = table->expressions.count;
    table->expressions.items[table->expressions.count++] = made;
    return size_at(made);
}

struct size ot_size_intern(struct size_table *table, enum expression_kind kind, int64_t number,
                           struct size left, struct size right)
{
    struct size_expression wanted = {kind, number, left, right, .table = table, .degree = 1};
    struct size_expression *found;
    HASH_FIND(hh, table->by_key, &wanted, offsetof(struct size_expression, values), found);
    if (found)
        return size_at(found);
    wanted.values = bounds_of(&wanted);
    if (kind >= EXPRESSION_PRODUCT && table->has_failed)
        return size_of(wanted.values.actual); /* its operands may have become constants */
    if (kind == EXPRESSION_PRODUCT)
        wanted.degree += size_expression_of(right)->degree;
    return add_expression(&wanted);
}

struct size ot_size_symbol(struct size_table *table, struct size_values values)
{
    struct size_expression symbol = {EXPRESSION_SYMBOL, table->symbol_count++, .values = values,
                                     .table = table, .degree = 1};
    return ot_size_intern(table, EXPRESSION_TERM, 1, add_expression(&symbol), size_of(0));
}

void ot_size_table_fix(struct size_table *table)
{
    for (uint32_t i = 0, count = table->expressions.count; i < count; i++) {
        struct size_expression *symbol = table->expressions.items[i];
        if (symbol->kind == EXPRESSION_SYMBOL)
            size_fix(ot_size_intern(table, EXPRESSION_TERM, 1, size_at(symbol), size_of(0)));
    }
}

void ot_size_table_finish(struct size_table *table)
{
    HASH_CLEAR(hh, table->by_key);
    struct size_expression **all = table->expressions.items;
    for (uint32_t i = table->expressions.count; i-- > 0;) {
        all[i]->is_kept |= all[i]->is_condition || all[i]->kind == EXPRESSION_SYMBOL;
        if (all[i]->is_kept) {
            size_keep(all[i]->left);
            size_keep(all[i]->right);
        }
    }
    uint32_t kept = 0;
    for (uint32_t i = 0; i < table->expressions.count; i++) {
        all[i]->index = kept;
        if (all[i]->is_kept)
            all[kept++] = all[i];
        else
            ot_free(all[i]);
    }
    table->expressions.count = kept;
}

bool ot_size_table_evaluate(const struct size_table *table, const int64_t *symbols, int64_t *values)
{
    for (uint32_t i = 0; i < table->expressions.count; i++) {
        const struct size_expression *expression = table->expressions.items[i];
        int64_t value = expression->kind == EXPRESSION_SYMBOL
                            ? symbols[expression->number]
                            : apply(expression, size_value(expression->left, values),
                                    size_value(expression->right, values));
        if (!is_bounded(value) || value < expression->values.low ||
            value > expression->values.high || (expression->is_condition && value < 0))
            return false;
        values[i] = value;
    }
    return !table->has_failed;
}

void ot_size_table_free(struct size_table *table)
{
    if (!table)
        return;
    HASH_CLEAR(hh, table->by_key);
    for (uint32_t i = 0; i < table->expressions.count; i++)
        ot_free(table->expressions.items[i]);
    ARRAY_RELEASE(table->expressions);
    ot_free(table);
}
