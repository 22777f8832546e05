#include "footprint/libclang.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct clang_calls ot_clang;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char why_not[PATH_MAX + 256];

void ot_clang_lock(void)
{
    pthread_mutex_lock(&lock);
}

void ot_clang_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

/* Clang's own headers lie beside its libraries. */
static bool find_headers(const char *library)
{
    static char folder[PATH_MAX];
    const char *name = strrchr(library, '/');
    snprintf(folder, sizeof folder, "%.*s/clang/*/include/opencl-c-base.h",
             name ? (int)(name - library) : 0, library);
    glob_t found;
    if (glob(folder, 0, NULL, &found) != 0) {
        snprintf(why_not, sizeof why_not, "libclang has no header %s", folder);
        return false;
    }
    snprintf(folder, sizeof folder, "%s", found.gl_pathv[0]);
    *strrchr(folder, '/') = '\0';
    globfree(&found);
    ot_clang.headers = folder;
    return true;
}

static void load(void)
{
    static const struct {
        const char *name;
        void *pointer;
    } symbols[] = {
#define X(name) {"clang_" #name, (void *)&ot_clang.name},
        CLANG_CALLS(X)
#undef X
    };
    const char *path = getenv("OPTRACE_LIBCLANG");
    path = path && *path ? path : LIBCLANG_PATH;
    void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    for (size_t i = 0; i < COUNT_OF(symbols); i++) {
        void *address = library ? dlsym(library, symbols[i].name) : NULL;
        if (!address) {
            snprintf(why_not, sizeof why_not, "libclang did not load (%s)", dlerror());
            return;
        }
        memcpy(symbols[i].pointer, (const void *)&address, sizeof address);
    }
    if (!find_headers(path))
        return;
    ot_clang.index = ot_clang.createIndex(0, 0);
    /* Making an index takes over the program's signal handlers. This gives them back. */
    ot_clang.toggleCrashRecovery(0);
}

const char *ot_libclang_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return *why_not ? why_not : NULL;
}

static enum CXChildVisitResult add_child(CXCursor child, CXCursor parent, CXClientData data)
{
    (void)parent;
    cursor_list *children = data;
    return ARRAY_PUSH(*children, child) ? CXChildVisit_Continue : CXChildVisit_Break;
}

cursor_list ot_cursor_children(CXCursor cursor)
{
    cursor_list children = {0};
    ot_clang.visitChildren(cursor, add_child, &children);
    return children;
}

struct operands {
    CXCursor *first, last;
    uint32_t count, room;
};

static enum CXChildVisitResult add_operand(CXCursor child, CXCursor parent, CXClientData data)
{
    (void)parent;
    struct operands *operands = data;
    if (ot_clang.isExpression(child.kind) || ot_clang.isStatement(child.kind)) {
        if (operands->count < operands->room)
            operands->first[operands->count] = child;
        operands->last = child;
        operands->count++;
    }
    return CXChildVisit_Continue;
}

uint32_t ot_cursor_operands(CXCursor cursor, CXCursor *operands, uint32_t room)
{
    struct operands found = {.first = operands, .room = room};
    ot_clang.visitChildren(cursor, add_operand, &found);
    return found.count;
}

CXCursor ot_cursor_last_operand(CXCursor cursor)
{
    struct operands found = {.last = cursor};
    ot_clang.visitChildren(cursor, add_operand, &found);
    return found.last;
}

uint32_t ot_location_offset(CXSourceLocation location)
{
    unsigned offset = 0;
    ot_clang.getFileLocation(location, NULL, NULL, NULL, &offset);
    return offset;
}

struct span ot_cursor_span(CXCursor cursor)
{
    CXSourceRange range = ot_clang.getCursorExtent(cursor);
    return (struct span){ot_location_offset(ot_clang.getRangeStart(range)),
                         ot_location_offset(ot_clang.getRangeEnd(range))};
}

uint32_t ot_cursor_offset(CXCursor cursor)
{
    return ot_location_offset(ot_clang.getCursorLocation(cursor));
}

CXType ot_cursor_type(CXCursor cursor)
{
    return ot_clang.getCanonicalType(ot_clang.getCursorType(cursor));
}

void ot_cursor_name(CXCursor cursor, char name[CURSOR_NAME_BYTES])
{
    CXString spelling = ot_clang.getCursorSpelling(cursor);
    snprintf(name, CURSOR_NAME_BYTES, "%s", ot_clang.getCString(spelling));
    ot_clang.disposeString(spelling);
}

void ot_text_add_clang(struct text *text, CXString string)
{
    ot_text_add(text, ot_clang.getCString(string));
    ot_clang.disposeString(string);
}
