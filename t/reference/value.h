/* One element of the reference interpreter: every value that a correct library may give for it.
 *
 * A float is a closed range, in which -0 comes before +0. The range is a single point until an op
 * rounds in a way that is not fixed. An integer or a bool is one value. An element is unknown, and
 * accepts anything, once rounding could change it by a jump or decide whether it is NaN. */
#ifndef T_REFERENCE_VALUE_H
#define T_REFERENCE_VALUE_H

#include <optrace.h>

enum { REF_DTYPES = OPTRACE_I8 + 1 };

struct ref_dtype {
    const char *name;
    size_t bytes;
    int bits;
    bool is_float;
    /* Of the type that the arithmetic is done in, which for f16 and bf16 is f32. */
    double epsilon, least_normal, greatest;
};

extern const struct ref_dtype ref_dtypes[REF_DTYPES];

static inline optrace_dtype ref_computed(optrace_dtype dtype)
{
    return dtype == OPTRACE_F16 || dtype == OPTRACE_BF16 ? OPTRACE_F32 : dtype;
}

struct ref_value {
    union {
        struct {
            double low, high; /* both NaN for a NaN */
        };
        int64_t whole;
    };
    bool unknown;
};

struct ref_value ref_real(double real);
struct ref_value ref_range(double low, double high);
/* Wraps to the dtype's range. */
struct ref_value ref_whole(int64_t whole, optrace_dtype dtype);
struct ref_value ref_unknown(void);

/* The rest of this group takes floats only. */
bool ref_is_nan(struct ref_value value);
bool ref_is_point(struct ref_value value);
bool ref_contains(struct ref_value value, double real);
double ref_magnitude(struct ref_value value);
struct ref_value ref_either(struct ref_value a, struct ref_value b);
struct ref_value ref_widen(struct ref_value value, double error);
/* Rounds as arithmetic does: to f16 or bf16 by way of f32. */
struct ref_value ref_round(struct ref_value value, optrace_dtype dtype);

/* Converts as a cast or a copy does, which always rounds. */
struct ref_value ref_convert(struct ref_value value, optrace_dtype from, optrace_dtype to);
/* Converts an op's operand, which need not be rounded to f16 or bf16. */
struct ref_value ref_promote(struct ref_value value, optrace_dtype from, optrace_dtype to);

struct ref_value ref_load(const void *host, int64_t index, optrace_dtype dtype);
void ref_store(void *host, int64_t index, optrace_dtype dtype, struct ref_value value);
bool ref_accepts(struct ref_value wanted, struct ref_value got, optrace_dtype dtype);
/* Whether the element would expose an error of a few per cent. */
bool ref_is_tight(struct ref_value value, optrace_dtype dtype);

struct ref_text {
    char text[64];
};

struct ref_text ref_format(struct ref_value value, optrace_dtype dtype);

#endif
