/* Random expressions in three symbols, against plain arithmetic at every point of their ranges. */
#include "size/geometry.h"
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

static void make_symbols(struct size_table *table, uint64_t *seed, int actual)
{
    for (int i = 0, weight = 1; i < SYMBOLS; i++, weight *= SPAN) {
        int64_t low = random_between(seed, 0, 9);
        for (int point = 0; point < POINTS; point++)
            made[i].at[point] = symbols[point][i] = low + point / weight % SPAN;
        made[i].size = ot_size_symbol(
            table, (struct size_values){low, low, low + SPAN - 1, symbols[actual][i]});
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
    struct size_table *table = ot_alloc_zeroed(1, sizeof *table);
    int actual = (int)random_between(&seed, 0, POINTS - 1);
    make_symbols(table, &seed, actual);
    for (int step = SYMBOLS; step < STEPS; step++)
        make_step(&seed, step);
    const struct tracked *a = &made[STEPS - 1], *b = &made[STEPS - 2], *c = &made[SYMBOLS];
    check_forms(a->size, b->size, c->size);
    for (int point = 0; point < POINTS; point++) {
        wrong_values += !ot_size_table_evaluate(table, symbols[point], values);
        for (const struct tracked *one = made; one < made + STEPS; one++) {
            int64_t value = one->at[point];
            wrong_values += size_value(one->size, values) != value;
            wrong_values +=
                size_hint(one->size) != one->at[0] || size_actual(one->size) != one->at[actual];
            wrong_bounds += value < size_low(one->size) || value > size_high(one->size);
            wrong_multiples += size_is_multiple(one->size, 4) && value % 4;
        }
    }
    bool answer = size_at_most(a->size, b->size);
    int64_t fixed = seed % 2 ? size_fix(c->size) : 0;
    ot_size_table_finish(table);
    for (int point = 0; point < POINTS; point++)
        wrong_conditions +=
            ot_size_table_evaluate(table, symbols[point], values) !=
            ((a->at[point] <= b->at[point]) == answer && (seed % 2 == 0 || c->at[point] == fixed));
    ot_size_table_free(table);
}

enum { RANK = 3, REACH = 1 << 15 };

static int mark_elements(const struct sized_geometry *sized, const int64_t *at, uint8_t *marks)
{
    struct geometry view = ot_sized_evaluate(sized, at);
    int shared = 0;
    for (int64_t i = 0; i < geometry_elements(&view); i++) {
        int64_t offset = view.offset;
        for (int64_t axis = 0, rest = i; axis < RANK; rest /= view.shape[axis++])
            offset += rest % view.shape[axis] * view.strides[axis];
        shared += marks[offset]++;
    }
    return shared;
}

static bool share(const struct sized_geometry *slices, const int64_t *at)
{
    static uint8_t marks[REACH];
    memset(marks, 0, sizeof marks);
    return mark_elements(&slices[0], at, marks) + mark_elements(&slices[1], at, marks);
}

/* Along each axis a slice takes all, a first part, the rest, or one index. */
static struct sized_geometry random_slice(uint64_t *seed, struct size cut, const struct size *shape)
{
    struct sized_geometry slice = ot_sized_row_major(RANK, shape);
    for (int axis = 0; axis < RANK; axis++) {
        struct size starts[] = {size_of(0), size_of(0), cut, size_of(1)};
        struct size lengths[] = {shape[axis], cut, size_sub(shape[axis], cut), size_of(1)};
        int64_t kind = random_between(seed, 0, 3);
        slice.offset = size_add(slice.offset, size_mul(starts[kind], slice.strides[axis]));
        slice.shape[axis] = lengths[kind];
        size_keep(slice.shape[axis]), size_keep(slice.strides[axis]);
    }
    size_keep(slice.offset);
    return slice;
}

static void test_disjoint_slices(void)
{
    int wrong = 0, held = 0, disjoint = 0;
    for (uint64_t number = 0; number < 300; number++) {
        uint64_t seed = number;
        struct size_table *table = ot_alloc_zeroed(1, sizeof *table);
        struct size cut = ot_size_symbol(table, (struct size_values){2, 1, 4, 2});
        struct size rest = ot_size_symbol(table, (struct size_values){3, 1, 4, 3});
        struct size shape[] = {size_of(6), size_add(cut, rest), size_of(5)};
        struct sized_geometry slices[2];
        struct lattice lattices[2];
        for (int i = 0; i < 2; i++) {
            slices[i] = random_slice(&seed, cut, shape);
            lattices[i] =
                (struct lattice){slices[i].offset, RANK, slices[i].shape, slices[i].strides};
        }
        bool is_disjoint = !share(slices, NULL);
        if (is_disjoint)
            ot_keep_disjoint(lattices[0], lattices[1]);
        for (int point = 0; is_disjoint && point < 16; point++, disjoint++) {
            bool holds =
                ot_size_table_evaluate(table, (int64_t[]){1 + point % 4, 1 + point / 4}, values);
            held += holds;
            wrong += holds ? share(slices, values) : point == 9;
        }
        ot_size_table_free(table);
    }
    tap_ok(!wrong && held > disjoint * 3 / 4, "slices stay apart at the %d of %d points that match",
           held, disjoint);
}

static void test_limits(void)
{
    struct size_table *table = ot_alloc_zeroed(1, sizeof *table);
    struct size n = ot_size_symbol(table, (struct size_values){3, 2, INT64_C(1) << 40, 3});
    struct size square =
        size_add(size_mul(size_mul(n, n), size_of(4)), size_ceil_div(n, size_of(2)));
    struct text text = {0};
    ot_size_print(square, &text);
    tap_ok(strcmp(ot_text_string(&text), "4 * s0 * s0 + ceil_div(s0, 2)") == 0, "a size prints");
    tap_ok(ot_size_table_evaluate(table, (int64_t[]){1 << 20}, values) &&
               !ot_size_table_evaluate(table, (int64_t[]){INT64_C(1) << 35}, values) &&
               !ot_size_table_evaluate(table, (int64_t[]){1}, values),
           "values that overflow, or are out of bounds, do not match");
    ot_text_release(&text);
    ot_size_table_free(table);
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
    test_disjoint_slices();
    test_limits();
    return tap_done();
}
