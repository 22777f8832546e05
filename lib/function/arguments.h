/* The objects that a script is to run on, and their signature: everything about them and about the
 * thread's ambient state that can change an answer, a result's shape or the plan. */
#ifndef OT_FUNCTION_ARGUMENTS_H
#define OT_FUNCTION_ARGUMENTS_H

#include "function/scratch.h"
#include "function/script.h"

/* Every size counts as this kind. */
#define HANDLE_SIZE HANDLE_SMALL_SIZE

struct argument {
    uint64_t id;
    enum handle_kind kind;
    uint32_t first; /* the first argument with the same storage, stream or event */
    union {
        void *object;
        struct tensor *tensor;
        struct stream *stream;
        struct event *event;
        int64_t size;
    };
};

/* The inputs, the outside handles and the current stream, which a variant guards; then, where
 * there are several devices, the current stream of each. */
struct arguments {
    struct argument *list;
    uint32_t guarded, count;
    uint64_t *signature;
    uint32_t signature_words;
    uint32_t dead; /* the first that is no live handle, or NO_INDEX */
    struct scratch scratch;
};

/* With a null `outside` the script's own handles serve. It gives false if memory has run out, or
 * with no error if one is dead; then there is nothing to release. */
bool ot_arguments_bind(struct arguments *arguments, const struct context *context,
                       const struct script *script, const optrace_value *in,
                       const optrace_value *outside);

static inline void arguments_release(struct arguments *arguments)
{
    scratch_release(&arguments->scratch);
}

/* A parallel scope must see each stream that is made current, as a call on another device does. */
static inline bool may_add_branches(const struct context *context, const struct script *script)
{
    return context->ambient.parallel && (script->switches_streams || ot_runtime_count > 1);
}

/* What arguments are told apart by. Null for a scalar and a size. */
static inline const void *identity_of(const struct argument *argument)
{
    return argument->kind == HANDLE_TENSOR ? (void *)argument->tensor->storage
           : argument->kind == HANDLE_SIZE ? NULL
                                           : argument->object;
}

/* Fails unless it is a live tensor, stream or event, or a size. `list` is "in" or "out". */
bool ot_check_value(optrace_value value, const char *list, int index);
/* Frees values, and makes them null. */
void ot_drop_values(optrace_value *values, uint32_t count);

#endif
