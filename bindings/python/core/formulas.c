/* Formulas whose callbacks are Python callables, from a list of values to a list of values. */
#include "binding.h"

struct formula {
    PyObject *element, *combine;
    int inputs, outputs;
};

static bool call_back(PyObject *callable, int inputs, const optrace_expr *in, int outputs,
                      optrace_expr *out)
{
    PyObject *list = PyList_New(inputs);
    for (int i = 0; list && i < inputs; i++) {
        PyObject *value = ot_py_wrap(EXPR_KIND, in[i].id, true);
        if (value)
            PyList_SET_ITEM(list, i, value);
        else
            Py_CLEAR(list);
    }
    PyObject *given = list ? PyObject_CallOneArg(callable, list) : NULL;
    struct holdings holdings = {0};
    struct value results = {0};
    bool ok = given && ot_py_convert(&holdings, &(struct parameter){"result", AS_EXPRS, false},
                                     given, &results);
    for (size_t i = 0; ok && i < results.count && i < (size_t)outputs; i++)
        out[i] = ((optrace_expr *)results.items)[i];
    ot_py_release(&holdings);
    Py_XDECREF(given);
    Py_XDECREF(list);
    return ok;
}

/* An exception stays set until the call that ran the callback has returned. */
static void run(PyObject *callable, int inputs, const optrace_expr *in, int outputs,
                optrace_expr *out)
{
    if (optrace_error())
        return;
    PyGILState_STATE lock = PyGILState_Ensure();
    if (!call_back(callable, inputs, in, outputs, out))
        optrace_set_error("callback_failed", "the formula has raised an exception");
    PyGILState_Release(lock);
}

static void run_element(const optrace_expr *in, optrace_expr *out, const void *config)
{
    const struct formula *formula = config;
    run(formula->element, formula->inputs, in, formula->outputs, out);
}

static void run_combine(const optrace_expr *in, optrace_expr *out, const void *config)
{
    const struct formula *formula = config;
    run(formula->combine, 2 * formula->outputs, in, formula->outputs, out);
}

/* With None to combine, it is pointwise. */
static PyObject *apply_formula(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct formula formula;
    PyObject *given, *results = NULL;
    int axis, scans;
    if (!PyArg_ParseTuple(arguments, "OOiOip", &formula.element, &given, &formula.outputs,
                          &formula.combine, &axis, &scans))
        return NULL;
    optrace_value *out = PyMem_Calloc((size_t)formula.outputs + 1, sizeof *out);
    if (!out)
        return PyErr_NoMemory();
    struct holdings holdings = {0};
    struct value in = {0};
    if (ot_py_convert(&holdings, &(struct parameter){"inputs", AS_TENSORS, false}, given, &in)) {
        formula.inputs = (int)in.count;
        bool combines = formula.combine != Py_None;
        ot_py_begin_call();
        PyThreadState *thread = PyEval_SaveThread();
        if (combines)
            (scans ? optrace_scan : optrace_reduce)(run_element, run_combine, axis, formula.inputs,
                                                    in.items, formula.outputs, &out->tensor,
                                                    &formula);
        else
            optrace_pointwise(run_element, formula.inputs, in.items, formula.outputs, &out->tensor,
                              &formula);
        PyEval_RestoreThread(thread);
        results = ot_py_end_call() ? ot_py_wrap_all(out, formula.outputs, false) : NULL;
    }
    ot_py_release(&holdings);
    PyMem_Free(out);
    return results;
}

PyMethodDef ot_py_formula_methods[] = {
    {"apply_formula", apply_formula, METH_VARARGS, NULL},
    {0},
};
