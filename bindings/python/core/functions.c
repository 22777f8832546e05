/* Compiled functions whose bodies are Python callables, from a list of arrays to a list of arrays,
 * and the calls of the transforms whose lists have no length of their own. */
#include "binding.h"

/* A body may give fewer arrays than its function has outputs, since Python cannot tell their number
 * in advance. The other outputs are this. */
static optrace_value no_result(void)
{
    return (optrace_value){.sym = optrace_sym_const(0)};
}

/* Freeing an input's own handle would free the caller's, so Python gets aliases. */
PyObject *ot_py_wrap_all(const optrace_value *values, int count, bool aliases)
{
    PyObject *list = PyList_New(count);
    for (int i = 0; i < count; i++) {
        optrace_tensor tensor = aliases ? optrace_alias(values[i].tensor) : values[i].tensor;
        PyObject *array =
            tensor.id || ot_py_end_call() ? ot_py_wrap(TENSOR_KIND, tensor.id, false) : NULL;
        if (list && array) {
            PyList_SET_ITEM(list, i, array);
        } else {
            Py_XDECREF(array);
            Py_CLEAR(list);
        }
    }
    return list;
}

static bool to_tensors(struct holdings *holdings, const char *name, PyObject *given, int least,
                       int most, struct value *tensors)
{
    if (!ot_py_convert(holdings, &(struct parameter){name, AS_TENSORS, false}, given, tensors))
        return false;
    if (tensors->count >= (size_t)least && tensors->count <= (size_t)most)
        return true;
    PyErr_Format(PyExc_TypeError, "the function has %d %s, not %zu", most, name, tensors->count);
    return false;
}

static bool run_callable(const struct body *body, const optrace_value *in, optrace_value *out)
{
    struct holdings holdings = {0};
    struct value results = {0};
    PyObject *inputs = ot_py_wrap_all(in, body->inputs, true);
    PyObject *outputs = inputs ? PyObject_CallOneArg(body->callable, inputs) : NULL;
    bool ok = outputs && to_tensors(&holdings, "results", outputs, 0, body->outputs, &results);
    if (ok) {
        ot_py_begin_call();
        optrace_value filler = no_result();
        for (size_t i = results.count; i < (size_t)body->outputs; i++)
            out[i] = filler;
        for (size_t i = 0; i < results.count; i++)
            out[i].tensor = optrace_alias(((optrace_tensor *)results.items)[i]);
        ok = ot_py_end_call();
    }
    ot_py_release(&holdings);
    Py_XDECREF(outputs);
    Py_XDECREF(inputs);
    return ok;
}

/* An exception stays set until the call that ran the body has returned. */
void ot_py_run_body(const optrace_value *in, optrace_value *out, const void *config)
{
    if (optrace_error())
        return;
    PyGILState_STATE lock = PyGILState_Ensure();
    struct owner owner;
    ot_py_begin_body(&owner);
    bool ok = run_callable(config, in, out);
    ot_py_end_body(&owner);
    if (!ok)
        optrace_set_error("callback_failed", "the body has raised an exception");
    PyGILState_Release(lock);
}

static PyObject *wrap_function(optrace_function f)
{
    const struct kind *kind = ot_py_kinds;
    while (strcmp(kind->name, "function") != 0)
        kind++;
    return ot_py_end_call() ? ot_py_wrap(kind, f.id, false) : NULL;
}

static PyObject *make_function(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *name;
    int inputs, outputs;
    if (!PyArg_ParseTuple(arguments, "sii", &name, &inputs, &outputs))
        return NULL;
    ot_py_begin_call();
    return wrap_function(optrace_compile(name, ot_py_run_body, inputs, outputs));
}

static PyObject *call_function(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct handle *handle;
    PyObject *given, *results = NULL;
    struct body body;
    if (!PyArg_ParseTuple(arguments, "O!OO", &ot_py_handle_type, &handle, &given, &body.callable))
        return NULL;
    optrace_function f = {handle->id};
    body.inputs = optrace_input_count(f);
    body.outputs = optrace_output_count(f);
    if (!ot_py_end_call())
        return NULL;
    struct holdings holdings = {0};
    struct value in = {0};
    optrace_value *out = PyMem_Calloc((size_t)body.outputs + 1, sizeof *out);
    if (!out)
        return PyErr_NoMemory();
    if (to_tensors(&holdings, "inputs", given, body.inputs, body.inputs, &in)) {
        ot_py_begin_call();
        PyThreadState *thread = PyEval_SaveThread();
        optrace_call(f, in.items, out, &body, sizeof body);
        PyEval_RestoreThread(thread);
        int count = body.outputs;
        for (uint64_t filler = no_result().sym.id; count && out[count - 1].sym.id == filler;)
            count--;
        results = ot_py_end_call() ? ot_py_wrap_all(out, count, false) : NULL;
    }
    ot_py_release(&holdings);
    PyMem_Free(out);
    return results;
}

static PyObject *map_function(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct handle *handle;
    PyObject *given, *mapped = NULL;
    if (!PyArg_ParseTuple(arguments, "O!O", &ot_py_handle_type, &handle, &given))
        return NULL;
    struct holdings holdings = {0};
    struct value axes = {0};
    if (ot_py_convert(&holdings, &(struct parameter){"in_axes", AS_INTS, false}, given, &axes)) {
        optrace_function f = {handle->id};
        ot_py_begin_call();
        if (optrace_input_count(f) != (int)axes.count)
            optrace_set_error("bad_argument", "in_axes must have an entry for each input");
        mapped = wrap_function(optrace_vmap(f, axes.items));
    }
    ot_py_release(&holdings);
    return mapped;
}

static PyObject *backward(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct handle *result;
    if (!PyArg_ParseTuple(arguments, "O!", &ot_py_handle_type, &result))
        return NULL;
    int count = optrace_watched_count();
    if (!ot_py_end_call())
        return NULL;
    optrace_value *gradients = PyMem_Calloc((size_t)count + 1, sizeof *gradients);
    if (!gradients)
        return PyErr_NoMemory();
    ot_py_begin_call();
    PyThreadState *thread = PyEval_SaveThread();
    optrace_backward((optrace_tensor){result->id}, (optrace_tensor){0}, &gradients->tensor);
    PyEval_RestoreThread(thread);
    PyObject *list = ot_py_end_call() ? ot_py_wrap_all(gradients, count, false) : NULL;
    PyMem_Free(gradients);
    return list;
}

static PyObject *explain_function(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct handle *handle;
    if (!PyArg_ParseTuple(arguments, "O!", &ot_py_handle_type, &handle))
        return NULL;
    ot_py_begin_call();
    const optrace_explanation *explanation = optrace_explain((optrace_function){handle->id});
    return ot_py_end_call() ? PyUnicode_DecodeFSDefault(explanation->text) : NULL;
}

PyMethodDef ot_py_function_methods[] = {
    {"make_function", make_function, METH_VARARGS, NULL},
    {"call_function", call_function, METH_VARARGS, NULL},
    {"map_function", map_function, METH_VARARGS, NULL},
    {"backward", backward, METH_VARARGS, NULL},
    {"explain_function", explain_function, METH_VARARGS, NULL},
    {0},
};
