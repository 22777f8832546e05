/* The op classes that bring an algorithm of their own, where the others share one nest of loops. */
#ifndef OT_PASSES_ALGORITHMS_H
#define OT_PASSES_ALGORITHMS_H

#include "loops/node_builder.h"
#include "passes/rewriter.h"

struct algorithm {
    /* Unless null, it replaces a recorded node by one for each launch, of any class. */
    bool (*split)(struct rewriter *rewriter, const struct node *node);
    /* How often each element of an operand is read, or 0 if it must be in memory. Null means 1. */
    double (*reads)(const struct graph *graph, const struct node *node, int position);
    struct algorithm_loops loops;
};

/* Null for a node of another class. */
const struct algorithm *ot_algorithm_of(const struct node *node);

#endif
