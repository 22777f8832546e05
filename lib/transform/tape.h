/* The level of a gradient scope. It writes a node for each call whose result depends on a watched
 * tensor, with what the call's derivative needs. */
#ifndef OT_TRANSFORM_TAPE_H
#define OT_TRANSFORM_TAPE_H

#include "transform/derivative.h"
#include "transform/saved.h"

/* An alias set. Its elements get their values from watching, from the op that made it, and from
 * writes into its views. */
struct variable {
    struct storage *anchor; /* held if its address is the alias set */
    ARRAY(struct region) followed;
    struct tape_node *maker; /* null unless one op has given it all its values */
    struct stream *stream;   /* of the nodes that give it values */
    bool is_all_followed, has_several_streams;
};

struct tape_operand {
    struct form form;
    struct saved_tensor *saved; /* or null */
    uint32_t variable;          /* NO_INDEX if no gradient passes through it */
    bool overwrites;            /* an output, which replaces values that the tape followed */
};

struct sweep;

struct node_kind {
    /* A cotangent is null where it is zero, and so may a gradient be. */
    void (*pull_back)(struct sweep *sweep, struct tape_node *node, const optrace_tensor *cotangents,
                      optrace_tensor *gradients);
    void (*release)(struct tape_node *node); /* its subject */
};

struct tape_node {
    const struct node_kind *kind; /* null for an op's, whose subject is its arguments */
    void *subject;
    struct origin origin;
    struct stream *stream;
    enum op op;
    uint32_t index, input_count, output_count;
    uint32_t checkpoint; /* the innermost that it is in, or NO_INDEX */
    bool autocasts, leaves_checkpoint;
    optrace_dtype autocast_dtype;
    struct tape_operand operands[]; /* the inputs, in the order of the parameters; the outputs */
};

struct checkpoint {
    uint32_t first, end; /* nodes */
    uint32_t outer;
};

struct tape {
    struct level level;
    atomic_uint references;
    atomic_bool is_open; /* it is one of some thread's levels */
    struct index_map variables_by_alias_set;
    ARRAY(struct variable) variables;
    ARRAY(struct tape_node *) nodes;
    ARRAY(struct tape_operand) watched;
    ARRAY(struct checkpoint) checkpoints;
    uint32_t open_checkpoint; /* or NO_INDEX */
    bool is_damaged;          /* a call has failed after it had its effect */
};

static inline struct tape_operand *outputs_of(struct tape_node *node)
{
    return node->operands + node->input_count;
}

/* Gives a scope, which holds a reference to the tape. */
struct scope *ot_tape_begin(struct context *context, uint32_t count, const optrace_tensor *watched);
/* The same for a tape that exists. It fails if that is open. */
struct scope *ot_tape_open(struct context *context, struct tape *tape);
void ot_tape_release(struct tape *tape);

/* Adds a node whose operands are yet to be set. It takes the subject, after an error too. */
struct tape_node *ot_tape_add_node(struct context *context, struct tape *tape,
                                   const struct node_kind *kind, void *subject, uint32_t inputs,
                                   uint32_t outputs);
/* Set a node's inputs before its outputs. */
void ot_tape_set_input(struct tape *tape, struct tape_operand *input, const struct tensor *tensor);
void ot_tape_set_output(struct tape *tape, struct tape_node *node, uint32_t index,
                        const struct tensor *tensor);
void ot_tape_save(struct context *context, struct tape *tape, struct tape_operand *operand,
                  const struct tensor *tensor);
/* As ot_pack and ot_restore, but for any tensor. At a higher order, gradients pass from the
 * unpacked tensor straight to the original, whatever the hooks have done. */
void ot_tape_pack(struct context *context, struct tape *tape, struct saved_tensor *saved);
optrace_tensor ot_tape_restore(struct context *context, struct saved_tensor *saved,
                               const struct form *form, struct origin saver);

/* For an op's node: the first of the inputs that each parameter holds, and after them the end. */
void ot_find_parameters(const struct tape_node *node, uint32_t firsts[MAX_OP_PARAMETERS + 1]);
/* A mask of the parameters that have a variable. */
unsigned ot_wanted_gradients(const struct tape_node *node);

/* In elements. */
void ot_region_of_geometry(struct region *region, const struct geometry *geometry);

#endif
