/* What the passes that unroll short axes share. */
#ifndef OT_PASSES_UNROLL_H
#define OT_PASSES_UNROLL_H

#include "passes/passes.h"
#include "passes/rewriter.h"

/* Below this many elements, a pass over memory costs less than one more kernel to build. */
enum { FEWEST_UNROLLED = 4096 };

/* Whether it is a reduction that a chain of pointwise nodes can replace. */
bool ot_can_unroll(const struct node *node);
/* Adds that chain. Each term is a view with the shape of the result, or NO_INDEX. */
bool ot_add_chain(struct rewriter *rewriter, const struct node *reduction, int count,
                  const uint32_t *terms);
/* Gives a view of one position of an axis, which stays. */
uint32_t ot_add_slice(struct graph *graph, uint32_t storage, struct sized_geometry geometry,
                      int axis, int position);

#endif
