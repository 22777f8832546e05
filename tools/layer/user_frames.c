/* Finds the user's own frames in a stack, past those of bindings and system libraries. */
#include "layer.h"

#include "check/finding.h"
#include "core/json_text.h"
#include "core/symbols.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

enum { SHOWN_FRAMES = 4, MAX_INLINED = 16 };

/* The stack starts at the innermost frame of the best rank that it has. */
enum rank {
    RANK_RUNTIME,   /* the C library's start of a thread */
    RANK_BINDING,   /* it only passes calls on to OpenCL */
    RANK_INSTALLED, /* of a system library or an installed package */
    RANK_NO_LINE,   /* the user's perhaps, but built without -g */
    RANK_OWN,
};

struct ranked_frame {
    json_t *frame;
    enum rank rank;
};

typedef ARRAY(struct ranked_frame) frame_list;

static const char *const runtimes[] = {
    "*/libc.so*",           "*/libc-*.so",     "*/ld-linux*", "*/ld-musl*",
    "*/libpthread*",        "*/libstdc++*",    "*/libasan*",  "*/optrace-layer.so",
    "*/optrace-preload.so", "*/compiler-rt/*", "<frozen *",   NULL};
static const char *const bindings[] = {"opencl.hpp",
                                       "*/opencl.hpp",
                                       "*/cl.hpp",
                                       "*/cl2.hpp",
                                       "*/boost/compute*",
                                       "*/include/c++/*",
                                       "*/pyopencl/*",
                                       "<pyopencl*",
                                       "<generated*",
                                       "*/libOpenCL*",
                                       NULL};
static const char *const installed[] = {"/usr/include/*",
                                        "/usr/local/include/*",
                                        "/usr/lib*",
                                        "/usr/local/lib*",
                                        "/lib*/*",
                                        "*/site-packages/*",
                                        "*/dist-packages/*",
                                        "*/lib/python[0-9]*",
                                        NULL};
static const char *const binding_symbols[] = {"_ZN2cl*",    "_ZNK2cl*",    "_ZZN2cl*",
                                              "_ZN5boost*", "_ZNK5boost*", "_ZNSt*",
                                              "_ZNKSt*",    "_ZSt*",       NULL};

static bool matches(const char *const *patterns, const char *name)
{
    while (*patterns && fnmatch(*patterns, name, 0) != 0)
        patterns++;
    return *patterns != NULL;
}

static enum rank rank_of_path(const char *path)
{
    if (matches(runtimes, path))
        return RANK_RUNTIME;
    if (matches(bindings, path))
        return RANK_BINDING;
    return matches(installed, path) ? RANK_INSTALLED : RANK_OWN;
}

static enum rank rank_of(const struct source_frame *frame, const struct code_place *code)
{
    enum rank rank = rank_of_path(code->module);
    enum rank by_source = frame->line ? rank_of_path(frame->file) : RANK_NO_LINE;
    if (!frame->line && matches(binding_symbols, code->symbol))
        by_source = RANK_BINDING;
    if (strcmp(code->symbol, "_start") == 0)
        by_source = RANK_RUNTIME;
    return by_source < rank ? by_source : rank;
}

/* A C++ program has its own demangler. The parameters would only make the name long. */
static json_t *readable_name(const char *name)
{
    char *(*demangle)(const char *, char *, size_t *, int *) = NULL;
    void *address = strncmp(name, "_Z", 2) == 0 ? dlsym(RTLD_DEFAULT, "__cxa_demangle") : NULL;
    memcpy(&demangle, &address, sizeof address);
    char *readable = demangle ? demangle(name, NULL, NULL, NULL) : NULL;
    char *parameters = readable && *readable ? strchr(readable + 1, '(') : NULL;
    if (parameters)
        *parameters = '\0';
    json_t *value = ot_json_text(readable ? readable : name);
    free(readable);
    return value;
}

static void add_frame(frame_list *frames, json_t *frame, enum rank rank)
{
    if (!frame || !ARRAY_PUSH(*frames, (struct ranked_frame){frame, rank}))
        json_decref(frame);
}

static void add_native(frame_list *frames, uintptr_t address)
{
    struct source_frame inlined[MAX_INLINED];
    struct code_place code;
    size_t count = ot_look_up_code(address - 1, &code, inlined, MAX_INLINED);
    /* A loader that does not jump to the layer leaves a frame. */
    if (!frames->count && strstr(code.module, "libOpenCL"))
        return;
    for (size_t i = 0; i < count; i++)
        add_frame(frames,
                  json_pack("{so si so so}", "file", ot_json_text(inlined[i].file), "line",
                            inlined[i].line, "function",
                            readable_name(*inlined[i].function ? inlined[i].function : code.symbol),
                            "symbol", ot_json_text(code.symbol)),
                  rank_of(&inlined[i], &code));
}

static void list_frames(const struct stack *stack, frame_list *frames)
{
    for (uint32_t i = 0; i < stack->native_count; i++)
        add_native(frames, stack->natives[i]);
    for (uint32_t i = 0; i < stack->python_count; i++) {
        const struct python_frame *frame = &stack->pythons[i];
        add_frame(frames,
                  json_pack("{so sI so}", "file", ot_json_text(frame->file), "line",
                            (json_int_t)frame->line, "function", ot_json_text(frame->function)),
                  rank_of_path(frame->file));
    }
    if (!frames->count)
        add_frame(frames, json_pack("{ss si}", "file", "an unknown place", "line", 0), RANK_OWN);
}

json_t *ot_site_stack(call_site site, json_t **through)
{
    frame_list frames = {0};
    list_frames(ot_stack_of(site), &frames);
    uint32_t first = 0;
    for (uint32_t i = 1; i < frames.count; i++)
        if (frames.items[i].rank > frames.items[first].rank)
            first = i;
    *through = first ? json_incref(frames.items[0].frame) : NULL;
    json_t *stack = json_array();
    for (uint32_t i = 0; i < frames.count; i++) {
        enum rank rank = frames.items[i].rank;
        if (i >= first && json_array_size(stack) < SHOWN_FRAMES &&
            (rank >= RANK_NO_LINE || rank == frames.items[first].rank))
            json_array_append(stack, frames.items[i].frame);
        json_decref(frames.items[i].frame);
    }
    ARRAY_RELEASE(frames);
    return stack;
}

/* The layer's own form of this function of core/place.h, for timelines and recordings too. */
void ot_site_describe(call_site site, char text[PLACE_BYTES])
{
    json_t *through = NULL, *stack = ot_site_stack(site, &through);
    const json_t *frame = json_array_get(stack, 0);
    if (number_in(frame, "line"))
        snprintf(text, PLACE_BYTES, "%s:%d", text_in(frame, "file"), (int)number_in(frame, "line"));
    else
        snprintf(text, PLACE_BYTES, "%s", text_in(frame, "file"));
    json_decref(through);
    json_decref(stack);
}
