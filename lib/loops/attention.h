#ifndef OT_LOOPS_ATTENTION_H
#define OT_LOOPS_ATTENTION_H

#include "loops/node_builder.h"

void ot_build_attention(struct node_builder *builder, const void *own, loop_ref number);

#endif
