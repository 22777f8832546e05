#ifndef OT_LOOPS_SCAN_H
#define OT_LOOPS_SCAN_H

#include "loops/node_builder.h"

void ot_build_scan(struct node_builder *builder, const void *own, loop_ref task);

#endif
