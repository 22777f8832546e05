/* The module optrace._core: a function for each op, and what the package needs besides. */
#include "binding.h"

static PyObject *set_hooks(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct hooks hooks;
    if (!PyArg_ParseTuple(arguments, "UOO", &hooks.folder, &hooks.make_error, &hooks.to_array))
        return NULL;
    ot_py_hooks = (struct hooks){Py_NewRef(hooks.folder), Py_NewRef(hooks.make_error),
                                 Py_NewRef(hooks.to_array)};
    Py_RETURN_NONE;
}

static PyObject *set_class(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *name;
    PyTypeObject *type;
    if (!PyArg_ParseTuple(arguments, "sO!", &name, &PyType_Type, &type))
        return NULL;
    for (struct kind *kind = ot_py_kinds; kind->name; kind++) {
        if (strcmp(kind->name, name) == 0 && PyType_IsSubtype(type, &ot_py_handle_type)) {
            kind->type = (PyTypeObject *)Py_NewRef(type);
            Py_RETURN_NONE;
        }
    }
    return PyErr_Format(PyExc_TypeError, "%R cannot stand for a %s", type, name);
}

static PyObject *shape_of(PyObject *Py_UNUSED(module), PyObject *array)
{
    if (!PyObject_TypeCheck(array, &ot_py_handle_type))
        return PyErr_Format(PyExc_TypeError, "only an array has a shape");
    optrace_tensor tensor = {((struct handle *)array)->id};
    long long sizes[OPTRACE_MAX_RANK];
    ot_py_begin_call();
    int rank = optrace_rank(tensor);
    for (int axis = 0; axis < rank; axis++)
        sizes[axis] = optrace_size(tensor, axis);
    PyObject *shape = ot_py_end_call() ? PyTuple_New(rank) : NULL;
    for (int axis = 0; shape && axis < rank; axis++) {
        PyObject *size = PyLong_FromLongLong(sizes[axis]);
        if (size)
            PyTuple_SET_ITEM(shape, axis, size);
        else
            Py_CLEAR(shape);
    }
    return shape;
}

static bool add_op(PyObject *module, struct op *op)
{
    PyObject *number = PyLong_FromSsize_t(op - ot_py_ops);
    PyObject *function = number ? PyCFunction_New(&op->method, number) : NULL;
    bool is_added = PyModule_AddObjectRef(module, op->method.ml_name, function) == 0;
    Py_XDECREF(function);
    Py_XDECREF(number);
    return is_added;
}

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "optrace._core",
    .m_size = -1,
    .m_methods = (PyMethodDef[]){{"set_hooks", set_hooks, METH_VARARGS, NULL},
                                 {"set_class", set_class, METH_VARARGS, NULL},
                                 {"shape_of", shape_of, METH_O, NULL},
                                 {0}},
};

PyMODINIT_FUNC PyInit__core(void)
{
    PyObject *module = PyModule_Create(&definition);
    bool ok = module && PyModule_AddType(module, &ot_py_handle_type) == 0 &&
              PyModule_AddType(module, &ot_py_open_scope_type) == 0 &&
              PyModule_AddFunctions(module, ot_py_function_methods) == 0 &&
              PyModule_AddFunctions(module, ot_py_control_methods) == 0 &&
              PyModule_AddFunctions(module, ot_py_formula_methods) == 0 &&
              PyModule_AddFunctions(module, ot_py_dlpack_methods) == 0;
    for (struct op *op = ot_py_ops; ok && op->call; op++)
        ok = add_op(module, op);
    if (!ok)
        Py_CLEAR(module);
    return module;
}
