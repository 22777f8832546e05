/* From a graph to a plan. Each pass has a file of its own; compile.c runs them in order. */
#ifndef OT_PASSES_PASSES_H
#define OT_PASSES_PASSES_H

#include "core/target.h"
#include "emit/kernel.h"
#include "graph/key.h"
#include "order/region.h"
#include "plan/tuner.h"
#include "schedule/body.h"

/* Nodes that run as one loop nest, or a single node that fuses with nothing. */
struct group {
    uint32_t node; /* the first one */
    bool is_fused;
    bool has_product; /* its first node is a matrix product, and the others its epilogue */
    struct body body;
    struct argument_body *arguments; /* of a node with an algorithm of its own, or null */
    struct cuts cuts;
    struct op_summary ops;
    uint32_t indexing_call; /* of a gather in it, or NO_INDEX */
    bool is_piece; /* it copies one of a long list of parts into a storage, and does nothing else */
    bool dead;

    struct section section; /* its code, unless it is an upload, a record or a wait */
    bool follows;           /* it runs in the launch of an earlier group */
    uint32_t next;          /* the next group in its launch, or NO_INDEX */
    bool is_serial;         /* the groups of its launch run one after another */
};

struct group_access {
    uint32_t storage;
    bool writes;
    struct region region;
};

struct compilation {
    const struct target *default_target; /* see target_of */
    const struct tuner *tuner;           /* or null */
    struct graph graph;
    struct storage_use *uses; /* from inlining on, when the nodes no longer change */
    bool *inlined;            /* for each node: it is computed where it is used, and never stored */
    bool *is_cut;             /* for each node: it would be inlined, but its reader has too many */
    ARRAY(struct group) groups;
    uint32_t *buffer_of; /* for each storage */
    bool has_standing_race;
    struct plan *plan;
};

/* Null after a failure. Needs no device. The target is for a key that names none. */
struct plan *ot_compile(const struct graph_key *key, const struct target *target);
/* The same for a decoded graph, which it takes. */
struct plan *ot_compile_graph(struct graph *graph, const struct target *target,
                              const struct tuner *tuner);

typedef bool compiler_pass(struct compilation *compilation);

compiler_pass ot_unroll_stacks, ot_unroll_reductions;
compiler_pass ot_order_streams, ot_outline_order, ot_share_subexpressions, ot_remove_dead_code,
    ot_summarise_flow, ot_prune_waits, ot_scatter_in_place, ot_split_algorithms,
    ot_split_reductions, ot_choose_inlining, ot_fuse, ot_drop_dead_stores, ot_join_halves,
    ot_skip_operand_casts, ot_generate_sections, ot_tune_sections, ot_batch_launches,
    ot_plan_memory, ot_emit_steps, ot_verify_plan;

/* At the actual sizes. Where these give false, they narrow the plan's range to where that holds. */
bool ot_lattices_overlap(struct lattice a, struct lattice b);
bool ot_accesses_overlap(const struct body_access *a, const struct body_access *b);
/* At the actual sizes too, as is the region of a group's access. */
struct region ot_region_of_graph_view(const struct graph *graph, const struct graph_view *view);

/* Whether the node is a product for the target's library. It needs the compilation's uses. */
bool ot_library_takes(const struct compilation *compilation, const struct node *node);
bool ot_emit_library_product(struct compilation *compilation, const struct node *node);

void ot_group_release(const struct graph *graph, struct group *group);
/* For `index` from 0 until it gives false: each read and write of a group. */
bool ot_group_access(const struct graph *graph, const struct group *group, uint32_t index,
                     struct group_access *access);

static inline const struct target *target_of(const struct compilation *compilation,
                                             const struct node *node)
{
    const struct graph *graph = &compilation->graph;
    return graph->targets.count ? graph->targets.items[node->stream] : compilation->default_target;
}

static inline const struct node *group_node(const struct compilation *compilation,
                                            const struct group *group)
{
    return &compilation->graph.nodes.items[group->node];
}

#endif
