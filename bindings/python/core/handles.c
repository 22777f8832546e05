/* Reference counts decide how long a handle lives. A scope of the library's would free the handles
 * that were made in it, so those that Python still holds at its exit are kept first. */
#include "binding.h"

#include <stddef.h>

struct postponed {
    struct postponed *next;
    const struct kind *kind;
    uint64_t id;
};

static _Thread_local struct owner *innermost;
static _Thread_local struct postponed *postponed;

static void leave_owner(struct handle *handle)
{
    if (!handle->owner)
        return;
    handle->link.previous->next = handle->link.next;
    handle->link.next->previous = handle->link.previous;
    handle->owner = NULL;
}

static void join_owner(struct handle *handle, struct owner *owner)
{
    handle->owner = owner;
    if (!owner)
        return;
    handle->link = (struct link){owner->objects.previous, &owner->objects};
    owner->objects.previous->next = &handle->link;
    owner->objects.previous = &handle->link;
}

/* Nobody could catch an error here, as in a child of fork. */
static void free_quietly(const struct kind *kind, uint64_t id)
{
    kind->free(id);
    if (optrace_error())
        optrace_clear_error();
}

/* The collector may run anywhere, and a body that frees a handle from outside cannot be skipped. */
static bool postpone_free(const struct handle *handle)
{
    int body_depth = innermost ? innermost->body_depth : 0;
    if (!body_depth || (handle->owner && handle->owner->depth >= body_depth))
        return false;
    struct postponed *entry = PyMem_Malloc(sizeof *entry);
    if (!entry)
        return false;
    *entry = (struct postponed){postponed, handle->kind, handle->id};
    postponed = entry;
    return true;
}

void ot_py_free_postponed(void)
{
    while (postponed && !(innermost && innermost->body_depth)) {
        struct postponed *entry = postponed;
        postponed = entry->next;
        free_quietly(entry->kind, entry->id);
        PyMem_Free(entry);
    }
}

static void destroy_handle(PyObject *self)
{
    struct handle *handle = (struct handle *)self;
    if (handle->kind && !postpone_free(handle))
        free_quietly(handle->kind, handle->id);
    leave_owner(handle);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject ot_py_handle_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "optrace._core.Handle",
    .tp_doc = "An object of the library's, which is freed with its last reference.",
    .tp_basicsize = sizeof(struct handle),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_dealloc = destroy_handle,
};

PyObject *ot_py_wrap(const struct kind *kind, uint64_t id, bool is_borrowed)
{
    PyTypeObject *type = kind->type ? kind->type : &ot_py_handle_type;
    struct handle *handle = (struct handle *)type->tp_alloc(type, 0);
    if (!handle) {
        if (!is_borrowed)
            free_quietly(kind, id);
        return NULL;
    }
    handle->id = id;
    handle->kind = is_borrowed ? NULL : kind;
    join_owner(handle, !is_borrowed && kind->keep ? innermost : NULL);
    return &handle->base;
}

static int depth_of(const struct owner *owner)
{
    return owner ? owner->depth : 0;
}

static void begin_owner(struct owner *owner, bool is_body)
{
    int depth = optrace_owner_depth(), outer_body = innermost ? innermost->body_depth : 0;
    *owner = (struct owner){
        {&owner->objects, &owner->objects}, innermost, depth, is_body ? depth : outer_body};
    innermost = owner;
}

/* Several of the library's owners may lie between a body and its caller. */
static void keep_survivors(struct owner *owner)
{
    while (owner->objects.next != &owner->objects) {
        struct handle *handle =
            (struct handle *)((char *)owner->objects.next - offsetof(struct handle, link));
        for (int depth = owner->depth; depth > depth_of(owner->outer); depth--)
            handle->kind->keep(handle->id);
        leave_owner(handle);
        join_owner(handle, owner->outer);
    }
}

void ot_py_begin_body(struct owner *owner)
{
    begin_owner(owner, true);
}

/* A scope that the body has left open ends with it. */
void ot_py_end_body(struct owner *owner)
{
    for (bool is_done = false; !is_done; innermost = innermost->outer) {
        keep_survivors(innermost);
        is_done = innermost == owner;
    }
}

struct open_scope {
    PyObject base;
    optrace_scope scope;
    struct owner owner;
};

PyObject *ot_py_wrap_scope(optrace_scope scope)
{
    struct open_scope *open = PyObject_New(struct open_scope, &ot_py_open_scope_type);
    if (!open) {
        optrace_exit(scope);
        return NULL;
    }
    open->scope = scope;
    if (optrace_owner_depth() > depth_of(innermost)) {
        begin_owner(&open->owner, false);
        Py_INCREF(open);
    }
    return &open->base;
}

static PyObject *exit_scope(PyObject *self, PyObject *Py_UNUSED(none))
{
    struct open_scope *open = (struct open_scope *)self;
    bool is_innermost = innermost == &open->owner;
    ot_py_begin_call();
    if (is_innermost)
        keep_survivors(&open->owner);
    PyThreadState *thread = PyEval_SaveThread();
    optrace_exit(open->scope);
    PyEval_RestoreThread(thread);
    /* An exit that is out of order changes nothing. */
    if (is_innermost && optrace_owner_depth() < open->owner.depth) {
        innermost = open->owner.outer;
        Py_DECREF(open);
    }
    return ot_py_end_call() ? Py_NewRef(Py_None) : NULL;
}

PyTypeObject ot_py_open_scope_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "optrace._core.OpenScope",
    .tp_basicsize = sizeof(struct open_scope),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_methods = (PyMethodDef[]){{"exit", exit_scope, METH_NOARGS, NULL}, {0}},
};
