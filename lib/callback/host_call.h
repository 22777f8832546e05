/* The calls that take host tensors: the user's host functions, and transfers. */
#ifndef OT_CALLBACK_HOST_CALL_H
#define OT_CALLBACK_HOST_CALL_H

#include "runtime/call.h"

/* A gate holds the queue while the queue's own thread runs the function, so that may block. */
bool ot_run_host_function(const struct bound_call *call);
/* Copies the second argument to the first. Both are row-major, and one is on the host. */
bool ot_run_host_transfer(const struct bound_call *call);

#endif
