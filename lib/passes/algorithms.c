#include "passes/algorithms.h"

#include "loops/attention.h"
#include "loops/chunks.h"
#include "loops/scan.h"
#include "loops/sort.h"
#include "passes/passes.h"
#include "passes/split_attention.h"
#include "passes/split_scans.h"
#include "passes/split_scatter.h"
#include "passes/split_sorts.h"
#include "schedule/attention.h"
#include "schedule/scan.h"
#include "schedule/sort.h"

static const struct algorithm algorithms[] = {
    [CLASS_SCATTER] = {.split = ot_split_scatter,
                       .loops = {sizeof(struct scatter_schedule), ot_choose_scatter,
                                 ot_print_scatter, ot_build_scatter}},
    [CLASS_SEGMENT] = {.split = ot_split_segments,
                       .loops = {sizeof(struct segment_schedule), ot_choose_segments,
                                 ot_print_segments, ot_build_segments}},
    [CLASS_ATTENTION] = {ot_split_attention,
                         ot_attention_reads,
                         {sizeof(struct attention_schedule), ot_choose_attention,
                          ot_print_attention, ot_build_attention}},
    [CLASS_SCAN] = {ot_split_scan,
                    NULL,
                    {sizeof(struct scan_schedule), ot_choose_scan, ot_print_scan, ot_build_scan}},
    [CLASS_SORT] = {ot_split_sort,
                    NULL,
                    {sizeof(struct sort_schedule), ot_choose_sort, ot_print_sort, ot_build_sort}},
    [CLASS_SEARCH] = {NULL,
                      ot_search_reads,
                      {sizeof(struct search_schedule), ot_choose_search, ot_print_search,
                       ot_build_search}},
};

const struct algorithm *ot_algorithm_of(const struct node *node)
{
    enum op_class op_class = ot_ops[node->op].op_class;
    return op_class < COUNT_OF(algorithms) && algorithms[op_class].loops.build
               ? &algorithms[op_class]
               : NULL;
}

static bool is_split(const struct node *node)
{
    return !node->dead && ot_algorithm_of(node) && ot_algorithm_of(node)->split;
}

bool ot_split_algorithms(struct compilation *compilation)
{
    struct graph *graph = &compilation->graph;
    struct rewriter rewriter = {.graph = graph};
    uint32_t first = 0;
    while (first < graph->nodes.count && !is_split(&graph->nodes.items[first]))
        first++;
    if (first == graph->nodes.count)
        return true;
    bool ok = true;
    for (uint32_t i = 0; ok && i < graph->nodes.count; i++) {
        const struct node *node = &graph->nodes.items[i];
        rewriter.target = target_of(compilation, node);
        ok = is_split(node) ? ot_algorithm_of(node)->split(&rewriter, node)
                            : ARRAY_PUSH(rewriter.nodes, *node);
    }
    if (ok)
        ARRAY_MOVE(graph->nodes, rewriter.nodes);
    ARRAY_RELEASE(rewriter.nodes);
    return ok;
}
