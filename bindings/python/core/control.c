/* optrace_cond and optrace_while, with Python callables for their two bodies. */
#include "binding.h"

static void run_first(const optrace_value *in, optrace_value *out, const void *bodies)
{
    ot_py_run_body(in, out, bodies);
}

static void run_second(const optrace_value *in, optrace_value *out, const void *bodies)
{
    ot_py_run_body(in, out, (const struct body *)bodies + 1);
}

/* The branches take no inputs, since they can use what is around them. */
static PyObject *branch(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct body bodies[2] = {0};
    PyObject *given, *results = NULL;
    int count;
    if (!PyArg_ParseTuple(arguments, "OOOi", &given, &bodies[0].callable, &bodies[1].callable,
                          &count))
        return NULL;
    bodies[0].outputs = bodies[1].outputs = count;
    optrace_value *out = PyMem_Calloc((size_t)count + 1, sizeof *out);
    if (!out)
        return PyErr_NoMemory();
    struct holdings holdings = {0};
    struct value predicate = {0};
    if (ot_py_convert(&holdings, &(struct parameter){"predicate", AS_TENSOR, false}, given,
                      &predicate)) {
        ot_py_begin_call();
        PyThreadState *thread = PyEval_SaveThread();
        optrace_cond(predicate.tensor, run_first, run_second, 0, NULL, count, out, bodies);
        PyEval_RestoreThread(thread);
        results = ot_py_end_call() ? ot_py_wrap_all(out, count, false) : NULL;
    }
    ot_py_release(&holdings);
    PyMem_Free(out);
    return results;
}

static PyObject *loop(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct body bodies[2] = {{.outputs = 1}};
    PyObject *given, *results = NULL;
    if (!PyArg_ParseTuple(arguments, "OOO", &bodies[0].callable, &bodies[1].callable, &given))
        return NULL;
    struct holdings holdings = {0};
    struct value values = {0};
    if (ot_py_convert(&holdings, &(struct parameter){"values", AS_TENSORS, false}, given,
                      &values)) {
        int count = bodies[0].inputs = bodies[1].inputs = bodies[1].outputs = (int)values.count;
        ot_py_begin_call();
        PyThreadState *thread = PyEval_SaveThread();
        optrace_while(run_first, run_second, count, values.items, values.items, bodies);
        PyEval_RestoreThread(thread);
        results = ot_py_end_call() ? ot_py_wrap_all(values.items, count, false) : NULL;
    }
    ot_py_release(&holdings);
    return results;
}

PyMethodDef ot_py_control_methods[] = {
    {"branch", branch, METH_VARARGS, NULL},
    {"loop", loop, METH_VARARGS, NULL},
    {0},
};
