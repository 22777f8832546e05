/* The symbols of one plan, the expressions in them, and the conditions under which the plan holds.
 * One thread builds a table; after that any number may evaluate it. */
#ifndef OT_SIZE_TABLE_H
#define OT_SIZE_TABLE_H

#include "core/hash_table.h"
#include "size/size.h"

/* Bounds stop here, and no value may reach it. */
#define SIZE_UNBOUNDED (INT64_C(1) << 61)

/* A size that is no constant is a term. Its monomial is an atom or a product, and its rest is a
 * constant or a term with a lesser monomial. */
enum expression_kind {
    EXPRESSION_SYMBOL,   /* the number says which */
    EXPRESSION_CEIL_DIV, /* these three are atoms too, of two sizes */
    EXPRESSION_MIN,
    EXPRESSION_MAX,
    EXPRESSION_PRODUCT, /* an atom times a monomial with no later atom */
    EXPRESSION_TERM     /* the number times a monomial, plus the rest */
};

struct size_expression {
    int64_t kind, number; /* these four are its key */
    struct size left, right;
    struct size_values values;
    struct size_table *table;
    uint32_t index, degree;
    bool is_condition; /* it must not be negative */
    bool is_kept;
    UT_hash_handle hh;
};

/* Made by ot_alloc_zeroed. */
struct size_table {
    ARRAY(struct size_expression *) expressions; /* each comes after its operands */
    struct size_expression *by_key;
    uint32_t symbol_count;
    bool has_failed; /* some expression has become its actual value, so no other values match */
};

static inline struct size_expression *size_expression_of(struct size size)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the bits are a tagged address */
    return (struct size_expression *)(uintptr_t)(size.bits - 1);
}

struct size ot_size_symbol(struct size_table *table, struct size_values values);

/* It is to be evaluated. */
static inline void size_keep(struct size size)
{
    if (!size_is_constant(size))
        size_expression_of(size)->is_kept = true;
}

/* Makes the plan hold for the symbols' actual values alone. */
void ot_size_table_fix(struct size_table *table);
/* Frees each expression that no symbol, condition or kept size needs. None can be added after. */
void ot_size_table_finish(struct size_table *table);

/* Fills `values`, which has room for each expression. False if a symbol is out of its bounds or a
 * condition fails. */
bool ot_size_table_evaluate(const struct size_table *table, const int64_t *symbols,
                            int64_t *values);

static inline int64_t size_value(struct size size, const int64_t *values)
{
    return size_is_constant(size) ? size.bits / 2 : values[size_expression_of(size)->index];
}

/* For size.c. Where it fails, it gives the actual value as a constant. */
struct size ot_size_intern(struct size_table *table, enum expression_kind kind, int64_t number,
                           struct size left, struct size right);

/* Takes null. */
void ot_size_table_free(struct size_table *table);

#endif
