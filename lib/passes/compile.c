#include "passes/passes.h"

#include "core/settings.h"
#include "passes/lower.h"

static const struct {
    const char *name;
    compiler_pass *run;
    bool changes_graph;
} passes[] = {
    {"order", ot_order_streams, true},
    {"outline", ot_outline_order, false},
    {"subexpressions", ot_share_subexpressions, true},
    {"operand casts", ot_skip_operand_casts, true},
    {"dead code", ot_remove_dead_code, true},
    {"flow", ot_summarise_flow, false},
    /* Before fusion, since each record and wait that stays is a border for it. */
    {"prune waits", ot_prune_waits, true},
    {"join halves", ot_join_halves, true},
    {"in place", ot_scatter_in_place, true},
    {"split algorithms", ot_split_algorithms, true},
    {"unroll stacks", ot_unroll_stacks, true},
    {"unroll reductions", ot_unroll_reductions, true},
    {"split reductions", ot_split_reductions, true},
    {"inline", ot_choose_inlining, false},
    {"fuse", ot_fuse, false},
    {"dead stores", ot_drop_dead_stores, false},
    {"generate", ot_generate_sections, false},
    {"tune", ot_tune_sections, false},
    {"batch", ot_batch_launches, false},
    {"memory", ot_plan_memory, false},
    {"emit", ot_emit_steps, false},
    {"verify", ot_verify_plan, false},
};

static void release(struct compilation *compilation)
{
    for (uint32_t i = 0; i < compilation->groups.count; i++)
        ot_group_release(&compilation->graph, &compilation->groups.items[i]);
    ARRAY_RELEASE(compilation->groups);
    ot_free(compilation->uses);
    ot_free(compilation->inlined);
    ot_free(compilation->is_cut);
    ot_free(compilation->buffer_of);
    ot_graph_release(&compilation->graph);
}

static void count_varying_work(const struct graph *graph, struct plan *plan)
{
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        const struct node *node = &graph->nodes.items[i];
        if (node->dead || node->is_opaque || !node->result_count)
            continue;
        struct size elements = ot_node_elements(graph, node);
        if (node_is_product(node))
            elements = size_ceil_div(elements, size_of(16));
        if (size_is_constant(elements))
            continue;
        plan->work = size_add(plan->work, elements);
        plan->varying_ops++;
    }
    size_keep(plan->work);
}

struct plan *ot_compile_graph(struct graph *graph, const struct target *target,
                              const struct tuner *tuner)
{
    struct compilation compilation = {.default_target = target, .tuner = tuner, .graph = *graph};
    *graph = (struct graph){0};
    struct plan *plan = compilation.plan = ot_alloc_zeroed(1, sizeof *plan);
    bool verifies = ot_settings()->verify;
    bool ok = plan && (!verifies || ot_graph_verify(&compilation.graph, "record"));
    for (size_t i = 0; ok && i < COUNT_OF(passes) && !plan->refused; i++) {
        ok = passes[i].run(&compilation);
        if (ok && passes[i].changes_graph)
            ok = ot_graph_number_segments(&compilation.graph) &&
                 (!verifies || ot_graph_verify(&compilation.graph, passes[i].name));
    }
    if (ok && compilation.graph.sizes) {
        count_varying_work(&compilation.graph, plan);
        plan->sizes = compilation.graph.sizes;
        compilation.graph.sizes = NULL;
        ot_size_table_finish(plan->sizes);
    }
    release(&compilation);
    if (ok)
        return plan;
    ot_plan_free(plan);
    return NULL;
}

struct plan *ot_compile(const struct graph_key *key, const struct target *target)
{
    struct graph graph;
    if (ot_key_decode(key, NULL, &graph))
        return ot_compile_graph(&graph, target, NULL);
    ot_graph_release(&graph);
    return NULL;
}
