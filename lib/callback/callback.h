/* Calls a function of the user's with the arguments that a run has bound. */
#ifndef OT_CALLBACK_CALLBACK_H
#define OT_CALLBACK_CALLBACK_H

#include "runtime/call.h"

/* As a callback sees it, but for `data` and `offset`. It points into the geometry. */
optrace_argument ot_public_argument(const struct bound_argument *argument);
/* Calls the kernel's callback, and fails if that does. Meanwhile public calls do nothing.
 * It fills in the invocation's count, user and reason. */
bool ot_call_back(const struct user_kernel *kernel, optrace_invocation invocation);

#endif
