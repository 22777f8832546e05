/* The stack of a Python program, through CPython's stable ABI (3.9 or later). The functions are
 * looked up in the process, so the layer needs no Python of its own. */
#include "layer.h"

#include "core/hash_table.h"
#include "core/index_map.h"

#include <dlfcn.h>
#include <link.h>

typedef struct python_object object;

#define PYTHON_FUNCTIONS(X)                                       \
    X(int, Py_IsInitialized, (void))                              \
    X(void *, PyGILState_GetThisThreadState, (void))              \
    X(int, PyGILState_Ensure, (void))                             \
    X(void, PyGILState_Release, (int))                            \
    X(void, PyErr_Fetch, (object **, object **, object **))       \
    X(void, PyErr_Restore, (object *, object *, object *))        \
    X(object *, PyThreadState_GetFrame, (void *))                 \
    X(object *, PyFrame_GetBack, (object *))                      \
    X(object *, PyFrame_GetCode, (object *))                      \
    X(int, PyFrame_GetLineNumber, (object *))                     \
    X(object *, PyObject_GetAttrString, (object *, const char *)) \
    X(const char *, PyUnicode_AsUTF8, (object *))                 \
    X(void, Py_DecRef, (object *))

static struct {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): they are parts of a declaration */
#define X(result, name, parameters) result(*name) parameters;
    PYTHON_FUNCTIONS(X)
#undef X
} python;

static uintptr_t code_start, code_bytes; /* 0 if there is no interpreter */

static int find_code(struct dl_phdr_info *module, size_t size, void *address)
{
    (void)size;
    for (int i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
        uintptr_t start = module->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && (uintptr_t)address - start < segment->p_memsz) {
            code_start = start;
            code_bytes = segment->p_memsz;
            return 1;
        }
    }
    return 0;
}

void ot_python_start(void)
{
    void *address = NULL;
#define X(result, name, parameters)       \
    address = dlsym(RTLD_DEFAULT, #name); \
    if (!address)                         \
        return;                           \
    memcpy(&python.name, &address, sizeof address);
    PYTHON_FUNCTIONS(X)
#undef X
    dl_iterate_phdr(find_code, address);
}

bool ot_is_in_python(uintptr_t address)
{
    return address - code_start < code_bytes;
}

/* Equal names get one address, so that frames can be compared as bytes. */
static const char *keep_name(const char *name)
{
    static ARRAY(char *) names;
    static struct index_map name_of_hash;
    ot_layer_lock();
    uint32_t *index = index_map_at(&name_of_hash, XXH3_64bits(name, strlen(name)));
    if (index && *index == NO_INDEX && ARRAY_PUSH(names, ot_duplicate_string(name)))
        *index = names.count - 1;
    const char *kept = index && *index != NO_INDEX ? names.items[*index] : NULL;
    ot_layer_unlock();
    return kept ? kept : "";
}

static const char *name_in(object *code, const char *attribute)
{
    object *string = python.PyObject_GetAttrString(code, attribute);
    const char *name = string ? python.PyUnicode_AsUTF8(string) : NULL;
    name = keep_name(name ? name : "");
    python.Py_DecRef(string);
    return name;
}

/* A binding lets go of the interpreter's lock around some calls, so it is taken again here. */
uint32_t ot_python_frames(struct python_frame frames[MAX_PYTHON_FRAMES])
{
    void *thread =
        code_bytes && python.Py_IsInitialized() ? python.PyGILState_GetThisThreadState() : NULL;
    if (!thread)
        return 0;
    int state = python.PyGILState_Ensure();
    object *error[3];
    python.PyErr_Fetch(&error[0], &error[1], &error[2]);
    uint32_t count = 0;
    for (object *frame = python.PyThreadState_GetFrame(thread), *outer; frame; frame = outer) {
        object *code = python.PyFrame_GetCode(frame);
        frames[count++] =
            (struct python_frame){name_in(code, "co_filename"), name_in(code, "co_name"),
                                  python.PyFrame_GetLineNumber(frame)};
        outer = count < MAX_PYTHON_FRAMES ? python.PyFrame_GetBack(frame) : NULL;
        python.Py_DecRef(code);
        python.Py_DecRef(frame);
    }
    python.PyErr_Restore(error[0], error[1], error[2]);
    python.PyGILState_Release(state);
    return count;
}
