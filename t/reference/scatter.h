/* The reference interpreter's scatters and segment reductions. */
#ifndef T_REFERENCE_SCATTER_H
#define T_REFERENCE_SCATTER_H

#include "reference/tensor.h"

/* How elements that meet are merged. Segments have no REF_KEEP_LAST. */
enum ref_merge { REF_ADD_UP, REF_KEEP_LARGEST, REF_KEEP_SMALLEST, REF_KEEP_LAST, REF_MERGES };

struct ref_tensor ref_scatter(enum ref_merge merge, struct ref_tensor a, int axis,
                              struct ref_tensor index, struct ref_tensor source);
struct ref_tensor ref_scatter_slices(enum ref_merge merge, struct ref_tensor a, int axis,
                                     struct ref_tensor index, struct ref_tensor source);
struct ref_tensor ref_segments(enum ref_merge merge, struct ref_tensor a, int axis,
                               struct ref_tensor offsets);

#endif
