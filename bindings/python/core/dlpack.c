/* DLPack's capsules, both ways. */
#include "binding.h"

#include <optrace_dlpack.h>
#include <stdatomic.h>

#ifdef HAVE_CUDA
#include <optrace_cuda.h>
#endif

static const char PLAIN[] = "dltensor", VERSIONED[] = "dltensor_versioned";

/* Another framework's deleter takes the interpreter's lock. The library calls it on any thread,
 * even once the interpreter has ended, so it gets one of ours, which leaves that for the next call.
 */
struct import {
    struct DLManagedTensorVersioned passed;
    struct DLManagedTensorVersioned *versioned;
    DLManagedTensor *plain;
    struct import *next;
};

static struct import *_Atomic finished;

/* It needs no lock. */
static void finish_import(struct DLManagedTensorVersioned *passed)
{
    struct import *import = passed->manager_ctx;
    import->next = finished;
    while (!atomic_compare_exchange_weak(&finished, &import->next, import))
        ;
}

static void delete_either(struct DLManagedTensorVersioned *versioned, DLManagedTensor *plain)
{
    if (versioned && versioned->deleter)
        versioned->deleter(versioned);
    if (plain && plain->deleter)
        plain->deleter(plain);
}

void ot_py_return_imports(void)
{
    if (!atomic_load_explicit(&finished, memory_order_relaxed))
        return;
    for (struct import *import = atomic_exchange(&finished, NULL), *next; import; import = next) {
        next = import->next;
        delete_either(import->versioned, import->plain);
        PyMem_Free(import);
    }
}

static void *contents(PyObject *capsule, const char *name)
{
    return PyCapsule_IsValid(capsule, name) ? PyCapsule_GetPointer(capsule, name) : NULL;
}

static PyObject *import_dlpack(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    struct import given = {.versioned = contents(capsule, VERSIONED),
                           .plain = contents(capsule, PLAIN)};
    if (!given.versioned && !given.plain)
        return PyErr_Format(PyExc_BufferError, "this is no unused DLPack capsule");
    struct import *import = PyMem_Malloc(sizeof *import);
    if (!import)
        return PyErr_NoMemory();
    *import = given;
    if (given.plain)
        import->passed = (struct DLManagedTensorVersioned){.version = {1, 0},
                                                           .dl_tensor = given.plain->dl_tensor};
    else if (given.versioned->version.major == 1)
        import->passed = *given.versioned;
    else
        import->passed.version = given.versioned->version;
    import->passed.manager_ctx = import;
    import->passed.deleter = finish_import;

    ot_py_begin_call();
    PyThreadState *thread = PyEval_SaveThread();
    optrace_tensor tensor = optrace_from_dlpack_versioned(&import->passed);
    PyEval_RestoreThread(thread);
    if (tensor.id)
        PyCapsule_SetName(capsule, given.plain ? "used_dltensor" : "used_dltensor_versioned");
    else
        PyMem_Free(import);
    return ot_py_end_call() ? ot_py_wrap(TENSOR_KIND, tensor.id, false) : NULL;
}

/* A consumer renames the capsule when it takes the tensor. */
static void destroy_capsule(PyObject *capsule)
{
    delete_either(contents(capsule, VERSIONED), contents(capsule, PLAIN));
}

static PyObject *export_dlpack(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct handle *handle;
    int is_versioned, writes;
    if (!PyArg_ParseTuple(arguments, "O!pp", &ot_py_handle_type, &handle, &is_versioned, &writes))
        return NULL;
    optrace_tensor tensor = {handle->id};
    optrace_access access = writes ? OPTRACE_ACCESS_WRITE : OPTRACE_ACCESS_READ;
    ot_py_begin_call();
    PyThreadState *thread = PyEval_SaveThread();
    struct DLManagedTensorVersioned *versioned =
        is_versioned ? optrace_to_dlpack_versioned(tensor, access) : NULL;
    DLManagedTensor *plain = is_versioned ? NULL : optrace_to_dlpack(tensor);
    PyEval_RestoreThread(thread);
    if (!ot_py_end_call())
        return NULL;
    PyObject *capsule = plain ? PyCapsule_New(plain, PLAIN, destroy_capsule)
                              : PyCapsule_New(versioned, VERSIONED, destroy_capsule);
    if (!capsule)
        delete_either(versioned, plain);
    return capsule;
}

#ifdef HAVE_CUDA
/* Gives the address of the current stream's CUstream. */
static PyObject *cuda_stream(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
    ot_py_begin_call();
    PyThreadState *thread = PyEval_SaveThread();
    CUstream stream = optrace_cuda_stream((optrace_stream){0});
    PyEval_RestoreThread(thread);
    return ot_py_end_call() ? PyLong_FromVoidPtr(stream) : NULL;
}
#endif

PyMethodDef ot_py_dlpack_methods[] = {
    {"import_dlpack", import_dlpack, METH_O, NULL},
    {"export_dlpack", export_dlpack, METH_VARARGS, NULL},
#ifdef HAVE_CUDA
    {"cuda_stream", cuda_stream, METH_NOARGS, NULL},
#endif
    {0},
};
