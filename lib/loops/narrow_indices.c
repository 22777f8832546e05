/* Gives indices 32 bits, which a GPU computes with far more quickly. The schedule has proved that
 * they fit. An index meets other integers only through a cast, so nothing else changes. */
#include "loops/loops.h"

void ot_narrow_indices(struct loops *loops)
{
    loops->index_type = OPTRACE_I32;
    for (uint32_t i = 0; i < loops->instructions.count; i++)
        if (loops->instructions.items[i].is.is_index)
            loops->instructions.items[i].is.type = OPTRACE_I32;
    for (uint32_t i = 0; i < loops->parameters.count; i++)
        if (loops->parameters.items[i].kind == PARAMETER_SIZE)
            loops->parameters.items[i].dtype = OPTRACE_I32;
}
