/* Seeded random kernels that are also plain C, once READ and WRITE are defined. */
#ifndef T_FOOTPRINT_GENERATE_H
#define T_FOOTPRINT_GENERATE_H

#include "core/text.h"

/* Adds the kernel `kNUMBER(global int *a, global int *b, global int *data, int n, uint m)` and its
 * helper. It touches a and b only by READ(pointer, index) and WRITE(pointer, index). */
void generate_kernel(struct text *source, unsigned number, uint64_t *seed, bool uses_data);

#endif
