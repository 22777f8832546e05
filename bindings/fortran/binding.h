/* What the functions behind the Fortran module share. A Fortran array of the shape (m, n) is a
 * tensor of the shape [n, m], so its memory needs no transposing, and Fortran's axis d is C's -d.
 * A bad argument sets the thread's error, so the library's call that follows does nothing. */
#ifndef OT_FORTRAN_BINDING_H
#define OT_FORTRAN_BINDING_H

#include <ISO_Fortran_binding.h>
#include <limits.h>
#include <optrace.h>

#define EXPORTED __attribute__((visibility("default")))

enum { MAX_HELD = 32, TEXT_BYTES = 2048, ALL_AXES = INT_MAX };

/* A call from Fortran, and what its arguments need until it ends. */
struct call {
    const char *name;
    int tensor_count, block_count;
    optrace_tensor tensors[MAX_HELD];
    void *blocks[MAX_HELD];
};

/* ---- call.c ---- */

#define BEGIN_CALL(name) \
    struct call call;    \
    ot_fortran_begin_call(&call, name, __builtin_return_address(0))
#define END_CALL() ot_fortran_end_call(&call, (optrace_scope){0})

void ot_fortran_begin_call(struct call *call, const char *name, const void *site);
/* It also exits the arena, which may be null. */
void ot_fortran_end_call(struct call *call, optrace_scope arena);
__attribute__((format(printf, 3, 4))) void
ot_fortran_fail(const struct call *call, const char *kind, const char *format, ...);
/* These two last until the call ends. The first gives null after setting the error. */
void *ot_fortran_allocate(struct call *call, size_t bytes);
optrace_tensor ot_fortran_hold(struct call *call, optrace_tensor tensor);

static inline bool is_integer(optrace_tensor a)
{
    optrace_dtype dtype = optrace_dtype_of(a);
    return dtype == OPTRACE_I64 || dtype == OPTRACE_I32 || dtype == OPTRACE_I8 ||
           dtype == OPTRACE_U8;
}

/* ---- elements.c ---- */

enum category { NO_NUMBER, LOGICAL, INTEGER, REAL };

enum category ot_fortran_category(const CFI_cdesc_t *array);
/* A scalar has one. */
size_t ot_fortran_element_count(const CFI_cdesc_t *array);
/* Positions count in column-major order. */
void *ot_fortran_element(const CFI_cdesc_t *array, size_t position);
/* False if the value does not fit. A logical counts as an integer. */
bool ot_fortran_load_whole(const void *element, size_t bytes, int64_t *whole);
void ot_fortran_store_whole(void *element, size_t bytes, int64_t whole);
double ot_fortran_load_real(const void *element, CFI_type_t type);
void ot_fortran_store_real(void *element, CFI_type_t type, double real);

/* ---- arrays.c ---- */

optrace_tensor ot_fortran_upload(struct call *call, const CFI_cdesc_t *array);

/* ---- arguments.c. An optional argument that is absent has a null descriptor. ---- */

int ot_fortran_axis(struct call *call, int axis);
int64_t ot_fortran_position(struct call *call, int64_t index);
/* Turns the last index of a section into the bound of a slice. */
int64_t ot_fortran_end(int64_t last);
int64_t ot_fortran_whole(struct call *call, const CFI_cdesc_t *given);
double ot_fortran_real(struct call *call, const CFI_cdesc_t *given);
bool ot_fortran_logical(struct call *call, const CFI_cdesc_t *given);
const char *ot_fortran_string(struct call *call, const CFI_cdesc_t *given);
/* A tensor, a number or an array. */
optrace_tensor ot_fortran_operand(struct call *call, const CFI_cdesc_t *given);
/* The same, as the second of two that an intrinsic chooses from. */
optrace_tensor ot_fortran_choice(struct call *call, const CFI_cdesc_t *given,
                                 const CFI_cdesc_t *first);
/* These give a tensor, and the operand beside it, in the kinds that Fortran would compute in. */
optrace_tensor ot_fortran_paired(struct call *call, optrace_tensor a, const CFI_cdesc_t *other);
optrace_tensor ot_fortran_partner(struct call *call, const CFI_cdesc_t *given,
                                  optrace_tensor other);
optrace_tensor ot_fortran_indices(struct call *call, const CFI_cdesc_t *given);
/* For a result. It frees the tensor that it is given. */
optrace_tensor ot_fortran_from_one(optrace_tensor indices);

int ot_fortran_count(const CFI_cdesc_t *list);
int64_t *ot_fortran_sizes(struct call *call, const CFI_cdesc_t *list, bool is_reversed);
int *ot_fortran_axes(struct call *call, const CFI_cdesc_t *list);
int *ot_fortran_positions(struct call *call, const CFI_cdesc_t *list);
optrace_tensor *ot_fortran_tensors(struct call *call, const CFI_cdesc_t *list);
const char **ot_fortran_strings(struct call *call, const CFI_cdesc_t *list, int count);
const void *ot_fortran_config(struct call *call, const CFI_cdesc_t *config);
/* Fills a list with results or, after an error, with null handles. */
void ot_fortran_give(const CFI_cdesc_t *list, const optrace_tensor *results);

/* ---- formulas.c ---- */

/* A value of the formula, or a number. */
optrace_expr ot_fortran_expr(struct call *call, const CFI_cdesc_t *given);
optrace_expr *ot_fortran_expr_indices(struct call *call, const CFI_cdesc_t *list);
optrace_expr ot_fortran_expr_round(optrace_expr a);
optrace_expr ot_fortran_expr_sign(optrace_expr a, optrace_expr b);

/* ---- intrinsics.c. An axis is C's, or ALL_AXES. These run in an arena. ---- */

typedef optrace_tensor reduction(optrace_tensor a, int axis);

/* gfortran's kinds count bytes. */
static inline optrace_dtype real_dtype(int kind)
{
    return kind > 4 ? OPTRACE_F64 : OPTRACE_F32;
}

static inline optrace_dtype integer_dtype(int kind)
{
    return kind > 4 ? OPTRACE_I64 : kind > 1 ? OPTRACE_I32 : OPTRACE_I8;
}

optrace_tensor ot_fortran_matmul(optrace_tensor a, optrace_tensor b);
optrace_tensor ot_fortran_round(optrace_tensor a);
optrace_tensor ot_fortran_sign(optrace_tensor a, optrace_tensor b);
optrace_tensor ot_fortran_norm(optrace_tensor a, int axis);
optrace_tensor ot_fortran_reduce(reduction *op, optrace_tensor a, int axis);
optrace_tensor ot_fortran_masked(reduction *op, optrace_tensor a, int axis, optrace_tensor mask);
optrace_tensor ot_fortran_locate(reduction *op, optrace_tensor a, int axis);
optrace_tensor ot_fortran_spread(optrace_tensor a, int axis, int64_t copies);
optrace_tensor ot_fortran_shift(optrace_tensor a, int64_t shift, int axis);
optrace_tensor ot_fortran_shift_off(optrace_tensor a, int64_t shift, optrace_tensor boundary,
                                    int axis);
int ot_fortran_size(struct call *call, optrace_tensor a, int axis);

#endif
