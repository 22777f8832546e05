/* The first step of batching. The groups that it links are left alone by the rest. */
#ifndef OT_PASSES_CHAINS_H
#define OT_PASSES_CHAINS_H

#include "passes/passes.h"

bool ot_chain_groups(struct compilation *compilation);

#endif
