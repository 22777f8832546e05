/* Random expressions in three symbols, against plain arithmetic at every point of their ranges. */
#include "size/table.h"

#include "support/random.h"
#include "support/tap.h"

#include <string.h>

enum { SYMBOLS = 3, SPAN = 5, POINTS = SPAN * SPAN * SPAN, STEPS = 14, SEEDS = 1500 };

struct tracked {
    struct size size;
    int64_t at[POINTS];
};

static struct tracked made[STEPS];
static int64_t symbols[POINTS][SYMBOLS], values[1 << 16];
static int wrong_values, wrong_bounds, wrong_multiples, wrong_forms, wrong_conditions, quotients;

static int64_t plain(enum size_operator op, int64_t a, int64_t b)
{
    const int64_t results[] = {a + b,         a - b,        a * b, b > 0 ? (a + b - 1) / b : 0,
                               a < b ? a : b, a > b ? a : b};
    return results[op];
}

static void make_symbols(struct size_table *table, uint64_t *seed, int hint)
{
    for (int i = 0, weight = 1; i < SYMBOLS; i++, weight *= SPAN) {
        int64_t low = random_between(seed, 0, 9);
        for (int point = 0; point < POINTS; point++)
            made[i].at[point] = symbols[point][i] = low + point / weight % SPAN;
        made[i].size =
            ot_size_symbol(table, (struct size_values){symbols[hint][i], low, low + SPAN - 1});
    }
}

static void make_step(uint64_t *seed, int step)
{
    static struct size (*const apply[])(struct size, struct size) = {
        size_add, size_sub, size_mul, size_ceil_div, size_min, size_max};
    struct tracked a = made[random_between(seed, 0, step - 1)];
    struct tracked b = made[random_between(seed, 0, step - 1)];
    if (random_between(seed, 0, 2) == 0) {
        b.size = size_of(random_between(seed, 1, 8));
        for (int point = 0; point < POINTS; point++)
            b.at[point] = size_hint(b.size);
    }
    enum size_operator op = (enum size_operator)random_between(seed, SIZE_ADD, SIZE_GREATER);
    if ((op == SIZE_CEIL_DIV && (size_low(a.size) < 0 || size_low(b.size) < 1)) ||
        (op == SIZE_MUL && size_high(a.size) - size_low(a.size) > 500))
        op = SIZE_ADD;
    made[step].size = apply[op](a.size, b.size);
    for (int point = 0; point < POINTS; point++)
        made[step].at[point] = plain(op, a.at[point], b.at[point]);
}

static void check_forms(struct size a, struct size b, struct size c)
{
    struct size quotient;
    wrong_forms +=
        !size_equal(size_mul(size_add(a, b), c), size_add(size_mul(c, b), size_mul(a, c)));
    wrong_forms += !size_equal(size_sub(size_add(a, b), a), b);
    if (!size_is(b, 0))
        wrong_forms += !ot_size_divide(size_mul(a, b), b, &quotient) || !size_equal(quotient, a);
    if (ot_size_divide(a, b, &quotient))
        quotients++, wrong_forms += !size_equal(size_mul(quotient, b), a);
}

static void try_seed(uint64_t seed)
{
    struct size_table table = {0};
    int hint = (int)random_between(&seed, 0, POINTS - 1);
    make_symbols(&table, &seed, hint);
    for (int step = SYMBOLS; step < STEPS; step++)
        make_step(&seed, step);
    const struct tracked *a = &made[STEPS - 1], *b = &made[STEPS - 2], *c = &made[SYMBOLS];
    check_forms(a->size, b->size, c->size);
    for (int point = 0; point < POINTS; point++) {
        wrong_values += !ot_size_table_evaluate(&table, symbols[point], values);
        for (const struct tracked *one = made; one < made + STEPS; one++) {
            int64_t value = one->at[point];
            wrong_values += size_value(one->size, values) != value;
            wrong_values += size_hint(one->size) != one->at[hint];
            wrong_bounds += value < size_low(one->size) || value > size_high(one->size);
            wrong_multiples += size_is_multiple(one->size, 4) && value % 4;
        }
    }
    bool answer = size_at_most(a->size, b->size);
    int64_t fixed = seed % 2 ? size_fix(c->size) : 0;
    for (int point = 0; point < POINTS; point++)
        wrong_conditions +=
            ot_size_table_evaluate(&table, symbols[point], values) !=
            ((a->at[point] <= b->at[point]) == answer && (seed % 2 == 0 || c->at[point] == fixed));
    ot_size_table_release(&table);
}

static void test_limits(void)
{
    struct size_table table = {0};
    struct size n = ot_size_symbol(&table, (struct size_values){3, 2, INT64_C(1) << 40});
    struct size square =
        size_add(size_mul(size_mul(n, n), size_of(4)), size_ceil_div(n, size_of(2)));
    struct text text = {0};
    ot_size_print(square, &text);
    tap_ok(strcmp(ot_text_string(&text), "4 * s0 * s0 + ceil_div(s0, 2)") == 0, "a size prints");
    tap_ok(ot_size_table_evaluate(&table, (int64_t[]){1 << 20}, values) &&
               !ot_size_table_evaluate(&table, (int64_t[]){INT64_C(1) << 35}, values) &&
               !ot_size_table_evaluate(&table, (int64_t[]){1}, values),
           "values that overflow, or are out of bounds, do not match");
    ot_text_release(&text);
    ot_size_table_release(&table);
}

int main(void)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++)
        try_seed(seed);
    tap_equal(wrong_values, 0, "expressions have the values of plain arithmetic");
    tap_equal(wrong_bounds, 0, "their bounds hold");
    tap_equal(wrong_multiples, 0, "what is called a multiple is one");
    tap_ok(wrong_forms == 0 && quotients > 0, "a polynomial has one form, and divides exactly");
    tap_equal(wrong_conditions, 0, "a table matches exactly where its answers hold");
    test_limits();
    return tap_done();
}
