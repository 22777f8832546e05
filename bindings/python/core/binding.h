/* What the files of the extension share. Unless a comment says otherwise, a function needs the
 * interpreter's lock, and one that fails has set a Python exception.
 * The library's own error is never left set while Python code runs. */
#ifndef OT_PYTHON_BINDING_H
#define OT_PYTHON_BINDING_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <optrace.h>

/* ---- handles.c ---- */

struct kind {
    const char *name;
    void (*free)(uint64_t id), (*keep)(uint64_t id); /* no scope owns a kind without `keep` */
    PyTypeObject *type;                              /* null for a plain handle */
};

struct link {
    struct link *previous, *next;
};

/* An open scope or a running body. It lists the objects whose handles it would free at its end. */
struct owner {
    struct link objects;
    struct owner *outer;
    int depth;      /* optrace_owner_depth() inside it */
    int body_depth; /* that of the innermost body, or 0 */
};

struct handle {
    PyObject base;
    uint64_t id;
    const struct kind *kind; /* null if the handle is borrowed */
    struct link link;
    const struct owner *owner;
};

extern PyTypeObject ot_py_handle_type, ot_py_open_scope_type;

/* It takes the id over, even when it fails. */
PyObject *ot_py_wrap(const struct kind *kind, uint64_t id, bool is_borrowed);
PyObject *ot_py_wrap_scope(optrace_scope scope);
void ot_py_begin_body(struct owner *owner);
void ot_py_end_body(struct owner *owner);
/* Frees what went out of use inside a body that did not own it. */
void ot_py_free_postponed(void);

/* ---- The generated table.c, and calls.c ---- */

enum form {
    AS_NONE,
    AS_INT,
    AS_INT64,
    AS_DOUBLE,
    AS_BOOL,
    AS_STRING,
    AS_TENSOR,
    AS_EXPR,
    AS_HANDLE,
    AS_SCOPE,
    AS_TENSOR_OUT,
    AS_BUFFER,
    AS_BUFFER_OUT,
    AS_INTS,
    AS_INT64S,
    AS_DOUBLES,
    AS_TENSORS,
    AS_EXPRS,
    AS_STRINGS,
};

struct value {
    union {
        int64_t whole;
        double real;
        uint64_t id;
        optrace_tensor tensor;
        optrace_expr expr;
        const char *text;
        void *items;
    };
    size_t count;
};

struct parameter {
    const char *name;
    enum form form;
    bool is_optional;
};

struct op {
    PyMethodDef method;
    void (*call)(struct value *values); /* the result follows the arguments */
    const struct parameter *parameters;
    const struct kind *kind;     /* of a result that is a handle */
    const struct op *in_formula; /* what an elementwise op is for the values of a formula */
    enum form gives;
    int count, input_count;
    bool is_borrowed, never_blocks;
};

PyObject *ot_py_call_op(PyObject *number, PyObject *const *arguments, Py_ssize_t count);
#define OP_METHOD(name)                                                       \
    {                                                                         \
        name, (PyCFunction)(void (*)(void))ot_py_call_op, METH_FASTCALL, NULL \
    }

/* Each ends in an empty row. */
extern struct kind ot_py_kinds[];
extern struct op ot_py_ops[];
#define TENSOR_KIND (&ot_py_kinds[0])
#define EXPR_KIND (&ot_py_kinds[1])

/* ---- arguments.c ---- */

/* What a call's arguments need for as long as it lasts. Start from zeros. */
struct holdings {
    PyObject *objects; /* a list, or null */
    optrace_tensor scalars[4];
    int scalar_count;
};

bool ot_py_convert(struct holdings *holdings, const struct parameter *parameter, PyObject *given,
                   struct value *value);
void ot_py_release(struct holdings *holdings);

/* ---- errors.c ---- */

/* The package sets them when it is imported. */
struct hooks {
    PyObject *folder, *make_error, *to_array;
};

extern struct hooks ot_py_hooks;

/* These go around each call into the library. The first names the caller's line. The second turns
 * the library's error into an exception, unless a body has raised one. */
void ot_py_begin_call(void);
bool ot_py_end_call(void);

/* ---- functions.c, control.c, formulas.c and dlpack.c ---- */

extern PyMethodDef ot_py_function_methods[], ot_py_control_methods[], ot_py_formula_methods[],
    ot_py_dlpack_methods[];

/* A call's config. Its bytes are compared, so it has no padding. */
struct body {
    PyObject *callable;
    int inputs, outputs;
};

/* Its config is a struct body. It takes the interpreter's lock itself. */
void ot_py_run_body(const optrace_value *in, optrace_value *out, const void *config);
/* Gives a list of arrays, which take the handles over unless they are to be aliases. */
PyObject *ot_py_wrap_all(const optrace_value *values, int count, bool aliases);

/* Gives imported tensors that the library has finished with back to their frameworks. */
void ot_py_return_imports(void);

#endif
