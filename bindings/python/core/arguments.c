/* Turns Python objects into a call's arguments. Other threads run during the call, so nothing here
 * points into an object that they could change or free. */
#include "binding.h"

#include <limits.h>

/* It takes the reference over. Null passes through. */
static PyObject *hold(struct holdings *holdings, PyObject *object)
{
    if (object && !holdings->objects)
        holdings->objects = PyList_New(0);
    bool is_held = object && holdings->objects && PyList_Append(holdings->objects, object) == 0;
    Py_XDECREF(object);
    return is_held ? object : NULL;
}

void ot_py_release(struct holdings *holdings)
{
    for (int i = 0; i < holdings->scalar_count; i++)
        optrace_free(holdings->scalars[i]);
    Py_XDECREF(holdings->objects);
}

static bool refuse(const struct parameter *parameter, const char *wanted, PyObject *given)
{
    PyErr_Format(PyExc_TypeError, "'%s' must be %s, not %s", parameter->name, wanted,
                 Py_TYPE(given)->tp_name);
    return false;
}

static bool to_whole(const struct parameter *parameter, PyObject *given, bool is_wide,
                     int64_t *whole)
{
    if (!PyIndex_Check(given))
        return refuse(parameter, "an integer", given);
    *whole = PyLong_AsLongLong(given);
    if (*whole == -1 && PyErr_Occurred())
        return false;
    if (is_wide || (*whole >= INT_MIN && *whole <= INT_MAX))
        return true;
    PyErr_Format(PyExc_OverflowError, "'%s' is too large", parameter->name);
    return false;
}

static bool to_real(PyObject *given, double *real)
{
    *real = PyFloat_AsDouble(given);
    return *real != -1 || !PyErr_Occurred();
}

static bool to_text(struct holdings *holdings, PyObject *given, const char **text)
{
    PyObject *bytes = NULL;
    if (!PyUnicode_FSConverter(given, (void *)&bytes) || !hold(holdings, bytes))
        return false;
    *text = PyBytes_AS_STRING(bytes);
    return true;
}

static bool to_scalar(const struct parameter *parameter, PyObject *number, optrace_tensor *scalar)
{
    int64_t whole;
    if (PyFloat_Check(number)) {
        *scalar = optrace_scalar(PyFloat_AS_DOUBLE(number));
    } else if (PyBool_Check(number)) {
        optrace_tensor opposite = optrace_scalar_int(number == Py_False);
        *scalar = optrace_logical_not(opposite);
        optrace_free(opposite);
    } else if (to_whole(parameter, number, true, &whole)) {
        *scalar = optrace_scalar_int(whole);
    } else {
        return false;
    }
    return scalar->id || ot_py_end_call();
}

static bool to_tensor(struct holdings *holdings, const struct parameter *parameter, PyObject *given,
                      optrace_tensor *tensor)
{
    if (PyFloat_Check(given) || PyLong_Check(given)) {
        if (!to_scalar(parameter, given, tensor))
            return false;
        if (holdings->scalar_count == (int)Py_ARRAY_LENGTH(holdings->scalars))
            return hold(holdings, ot_py_wrap(TENSOR_KIND, tensor->id, false));
        holdings->scalars[holdings->scalar_count++] = *tensor;
        return true;
    }
    if (Py_IS_TYPE(given, EXPR_KIND->type)) {
        PyErr_SetString(PyExc_TypeError, "only elementwise ops work on a value of a formula");
        return false;
    }
    if (!PyObject_TypeCheck(given, &ot_py_handle_type)) {
        given = hold(holdings, PyObject_CallOneArg(ot_py_hooks.to_array, given));
        if (!given)
            return false;
    }
    tensor->id = ((struct handle *)given)->id;
    return true;
}

static bool to_expr(const struct parameter *parameter, PyObject *given, optrace_expr *expr)
{
    if (Py_IS_TYPE(given, EXPR_KIND->type)) {
        expr->id = ((struct handle *)given)->id;
        return true;
    }
    if (PySequence_Check(given) || !PyNumber_Check(given))
        return refuse(parameter,
                      "a number or a value of the formula, whose arrays are its arguments", given);
    bool is_whole = PyIndex_Check(given);
    int64_t whole = 0;
    double real = 0;
    if (is_whole ? !to_whole(parameter, given, true, &whole) : !to_real(given, &real))
        return false;
    ot_py_begin_call();
    *expr = is_whole ? optrace_expr_const_int(whole) : optrace_expr_const(real);
    if (PyBool_Check(given))
        *expr = optrace_expr_cast(*expr, OPTRACE_BOOL);
    return ot_py_end_call();
}

static bool to_item(struct holdings *holdings, const struct parameter *parameter, PyObject *given,
                    void *items, size_t at)
{
    int64_t whole = 0;
    switch (parameter->form) {
    case AS_INTS:
        if (!to_whole(parameter, given, false, &whole))
            return false;
        ((int *)items)[at] = (int)whole;
        return true;
    case AS_INT64S:
        return to_whole(parameter, given, true, (int64_t *)items + at);
    case AS_DOUBLES:
        return to_real(given, (double *)items + at);
    case AS_TENSORS:
        return to_tensor(holdings, parameter, given, (optrace_tensor *)items + at);
    case AS_EXPRS:
        return to_expr(parameter, given, (optrace_expr *)items + at);
    default:
        return to_text(holdings, given, (const char **)items + at);
    }
}

/* An array of rank 0 passes for a sequence, but has no length. */
static bool is_one_number(PyObject *given)
{
    if (!PyNumber_Check(given))
        return false;
    if (!PySequence_Check(given))
        return true;
    bool has_length = PySequence_Size(given) >= 0;
    PyErr_Clear();
    return !has_length;
}

/* One number stands for a list of one. */
static bool to_list(struct holdings *holdings, const struct parameter *parameter, PyObject *given,
                    struct value *value)
{
    bool is_single = is_one_number(given);
    PyObject *tuple = hold(holdings, is_single ? PyTuple_Pack(1, given) : PySequence_Tuple(given));
    if (!tuple)
        return false;
    Py_ssize_t count = PyTuple_GET_SIZE(tuple), bytes = count * (Py_ssize_t)sizeof(int64_t);
    if (count > INT_MAX)
        return refuse(parameter, "shorter", given);
    PyObject *memory = hold(holdings, PyByteArray_FromStringAndSize(NULL, bytes));
    if (!memory)
        return false;
    *value = (struct value){.items = PyByteArray_AS_STRING(memory), .count = (size_t)count};
    for (Py_ssize_t i = 0; i < count; i++)
        if (!to_item(holdings, parameter, PyTuple_GET_ITEM(tuple, i), value->items, (size_t)i))
            return false;
    return true;
}

static bool to_buffer(struct holdings *holdings, const struct parameter *parameter, PyObject *given,
                      struct value *value)
{
    PyObject *view = hold(holdings, PyMemoryView_FromObject(given));
    if (!view)
        return false;
    const Py_buffer *buffer = PyMemoryView_GET_BUFFER(view);
    if (!PyBuffer_IsContiguous(buffer, 'C'))
        return refuse(parameter, "row-major", given);
    if (parameter->form == AS_BUFFER_OUT && buffer->readonly)
        return refuse(parameter, "writable", given);
    *value = (struct value){.items = buffer->buf, .count = (size_t)buffer->len};
    return true;
}

bool ot_py_convert(struct holdings *holdings, const struct parameter *parameter, PyObject *given,
                   struct value *value)
{
    if (given == Py_None)
        return parameter->is_optional || refuse(parameter, "given", given);
    switch (parameter->form) {
    case AS_TENSOR:
        return to_tensor(holdings, parameter, given, &value->tensor);
    case AS_EXPR:
        return to_expr(parameter, given, &value->expr);
    case AS_INT:
    case AS_INT64:
        return to_whole(parameter, given, parameter->form == AS_INT64, &value->whole);
    case AS_DOUBLE:
        return to_real(given, &value->real);
    case AS_BOOL:
        value->whole = PyObject_IsTrue(given);
        return value->whole >= 0;
    case AS_STRING:
        return to_text(holdings, given, &value->text);
    case AS_HANDLE:
        if (!PyObject_TypeCheck(given, &ot_py_handle_type))
            return refuse(parameter, "an object of optrace's", given);
        value->id = ((struct handle *)given)->id;
        return true;
    case AS_BUFFER:
    case AS_BUFFER_OUT:
        return to_buffer(holdings, parameter, given, value);
    default:
        return to_list(holdings, parameter, given, value);
    }
}
