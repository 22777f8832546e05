/* Tells the library which Python line each call comes from, and raises its errors. */
#include "binding.h"

struct hooks ot_py_hooks;

/* Finding an instruction's line takes a search, so recent answers are kept. */
enum { KNOWN_SITES = 2048 };

static struct known_site {
    PyCodeObject *code; /* holds a reference */
    const void *site;   /* null inside the package */
    int instruction;
} known_sites[KNOWN_SITES];

static const void *look_up(PyFrameObject *frame, const PyCodeObject *code)
{
    if (ot_py_hooks.folder &&
        PyUnicode_Tailmatch(code->co_filename, ot_py_hooks.folder, 0, PY_SSIZE_T_MAX, -1) == 1)
        return NULL;
    PyObject *file = PyUnicode_EncodeFSDefault(code->co_filename);
    const void *site =
        file ? optrace_source_site(PyBytes_AS_STRING(file), PyFrame_GetLineNumber(frame)) : NULL;
    Py_XDECREF(file);
    /* A call works without its place. */
    PyErr_Clear();
    optrace_clear_error();
    return site;
}

static const void *site_of(PyFrameObject *frame)
{
    PyCodeObject *code = PyFrame_GetCode(frame);
    int instruction = PyFrame_GetLasti(frame);
    struct known_site *known =
        &known_sites[((uintptr_t)code / 16 * 31 + (uintptr_t)instruction / 2) % KNOWN_SITES];
    if (known->code == code && known->instruction == instruction) {
        Py_DECREF(code);
        return known->site;
    }
    const void *site = look_up(frame, code);
    PyCodeObject *dropped = known->code;
    *known = (struct known_site){code, site, instruction};
    Py_XDECREF(dropped);
    return site;
}

void ot_py_begin_call(void)
{
    const void *site = NULL;
    PyFrameObject *frame = (PyFrameObject *)Py_XNewRef(PyEval_GetFrame());
    while (frame && !(site = site_of(frame)))
        Py_SETREF(frame, PyFrame_GetBack(frame));
    Py_XDECREF(frame);
    optrace_set_call_site(site);
}

static PyObject *decode(const char *text)
{
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

static void raise_error(const optrace_diagnostic *error)
{
    int status = (int)error->status;
    PyObject *kind = decode(error->kind), *message = decode(error->message),
             *hint = decode(error->hint);
    optrace_clear_error();
    PyObject *exception =
        PyObject_CallFunction(ot_py_hooks.make_error, "iNNN", status, kind, message, hint);
    if (exception)
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_XDECREF(exception);
}

bool ot_py_end_call(void)
{
    optrace_set_call_site(NULL);
    const optrace_diagnostic *error = optrace_error();
    if (!error) {
        ot_py_free_postponed();
        ot_py_return_imports();
    } else if (PyErr_Occurred()) {
        optrace_clear_error();
    } else {
        raise_error(error);
    }
    return !error;
}
