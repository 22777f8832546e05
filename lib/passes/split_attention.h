#ifndef OT_PASSES_SPLIT_ATTENTION_H
#define OT_PASSES_SPLIT_ATTENTION_H

#include "passes/rewriter.h"

bool ot_split_attention(struct rewriter *rewriter, const struct node *node);

#endif
