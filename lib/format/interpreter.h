/* Makes a program's calls, as a C program would, under whatever handler is current.
 *
 * It owns every handle that the calls make, whatever scopes the program opens, and frees tensors
 * and events after their last use. So only outputs escape a trace, and a use after free, which the
 * program lists itself, does not stop the calls that follow. */
#ifndef OT_FORMAT_INTERPRETER_H
#define OT_FORMAT_INTERPRETER_H

#include "format/program.h"
#include "trace/context.h"

struct interpreter {
    struct program *program;
    struct context *context;
    bool gives_names; /* to storages and streams, for race reports and plans */
    bool never_traces;
    uint32_t outer_scopes, outer_owners;
    call_site file_site;              /* of line 0 */
    uint64_t *handles;                /* by name */
    uint64_t results[MAX_OP_RESULTS]; /* of the latest call, named or not */
    ARRAY(uint64_t) scalars;
    ARRAY(optrace_tensor) parts;
};

/* End it even if this fails. */
bool ot_interpreter_begin(struct interpreter *interpreter, struct program *program);
/* Makes the inputs, with no values. */
bool ot_interpreter_make_inputs(struct interpreter *interpreter);
/* Does nothing for an input or an output. A failure has its place in the program. */
bool ot_interpreter_call(struct interpreter *interpreter, uint32_t statement);
/* Frees what the statement was the last to use. */
void ot_interpreter_release(struct interpreter *interpreter, uint32_t statement);
/* Exits the open scopes down to a count of them. */
void ot_interpreter_unwind(struct interpreter *interpreter, uint32_t scopes);
void ot_interpreter_end(struct interpreter *interpreter);

/* Null unless the argument names a tensor. */
static inline const struct tensor *interpreter_tensor(const struct interpreter *interpreter,
                                                      const struct argument *argument)
{
    struct handle_slot *slot =
        argument->kind == ARGUMENT_NAME
            ? handle_find(interpreter->handles[argument->name], HANDLE_TENSOR)
            : NULL;
    return slot ? slot->object : NULL;
}

/* Null unless the latest call gave a tensor. */
static inline const struct tensor *interpreter_result(const struct interpreter *interpreter)
{
    struct handle_slot *slot = handle_find(interpreter->results[0], HANDLE_TENSOR);
    return slot ? slot->object : NULL;
}

#endif
