/* Derivatives that the user gives. */
#ifndef OT_TRANSFORM_CUSTOM_H
#define OT_TRANSFORM_CUSTOM_H

#include "function/function.h"

/* Tells the levels of work that they have not seen, and whose derivative is `backward`. `values`
 * are its inputs, and then the tensors that it has written. */
void ot_attach_writes(struct context *context, struct function *backward, uint32_t inputs,
                      uint32_t written, const optrace_tensor *values);

#endif
