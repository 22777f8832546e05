/* Calls any op of the generated table. */
#include "binding.h"

enum { MAX_VALUES = 16 };

static bool convert_all(struct holdings *holdings, const struct op *op, PyObject *const *arguments,
                        struct value *values)
{
    for (int i = 0; i < op->count; i++) {
        const struct parameter *parameter = &op->parameters[i];
        values[i] = (struct value){0};
        if (parameter->form == AS_TENSOR_OUT)
            continue;
        if (!ot_py_convert(holdings, parameter, *arguments++, &values[i]))
            return false;
        if (parameter->form == AS_STRINGS && i && values[i].count != values[i - 1].count) {
            PyErr_Format(PyExc_ValueError, "'%s' must be as long as '%s'", parameter->name,
                         parameter[-1].name);
            return false;
        }
    }
    return true;
}

/* Every handle is wrapped, so that a failure frees them all. */
static PyObject *results_out(const struct op *op, const struct value *values)
{
    PyObject *results = PyList_New(0);
    for (int i = 0; i < op->count; i++) {
        if (op->parameters[i].form != AS_TENSOR_OUT)
            continue;
        PyObject *result = ot_py_wrap(TENSOR_KIND, values[i].id, false);
        if (!result || (results && PyList_Append(results, result) != 0))
            Py_CLEAR(results);
        Py_XDECREF(result);
    }
    if (results)
        Py_SETREF(results, PyList_GET_SIZE(results) == 1 ? Py_NewRef(PyList_GET_ITEM(results, 0))
                                                         : PyList_AsTuple(results));
    return results;
}

static PyObject *result_of(const struct op *op, const struct value *values)
{
    const struct value *result = &values[op->count];
    switch (op->gives) {
    case AS_TENSOR:
    case AS_EXPR:
    case AS_HANDLE:
        return ot_py_wrap(op->kind, result->id, op->is_borrowed);
    case AS_SCOPE:
        return ot_py_wrap_scope((optrace_scope){result->id});
    case AS_INT:
    case AS_INT64:
        return PyLong_FromLongLong(result->whole);
    case AS_DOUBLE:
        return PyFloat_FromDouble(result->real);
    case AS_BOOL:
        return PyBool_FromLong(result->whole != 0);
    case AS_STRING:
        return result->text ? PyUnicode_DecodeFSDefault(result->text) : Py_NewRef(Py_None);
    default:
        return op->count > op->input_count ? results_out(op, values) : Py_NewRef(Py_None);
    }
}

PyObject *ot_py_call_op(PyObject *number, PyObject *const *arguments, Py_ssize_t count)
{
    const struct op *op = &ot_py_ops[PyLong_AsLong(number)];
    if (count != op->input_count || op->count >= MAX_VALUES)
        return PyErr_Format(PyExc_TypeError, "%s takes %d arguments", op->method.ml_name,
                            op->input_count);
    for (int i = 0; i < count && op->in_formula; i++)
        if (Py_IS_TYPE(arguments[i], EXPR_KIND->type))
            op = op->in_formula;
    struct holdings holdings = {0};
    struct value values[MAX_VALUES];
    PyObject *result = NULL;
    if (convert_all(&holdings, op, arguments, values)) {
        ot_py_begin_call();
        PyThreadState *thread = op->never_blocks ? NULL : PyEval_SaveThread();
        op->call(values);
        if (thread)
            PyEval_RestoreThread(thread);
        result = ot_py_end_call() ? result_of(op, values) : NULL;
    }
    ot_py_release(&holdings);
    return result;
}
