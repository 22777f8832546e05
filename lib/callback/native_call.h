/* Lends a queue and the buffers to a function of the user's, which queues work there itself.
 */
#ifndef OT_CALLBACK_NATIVE_CALL_H
#define OT_CALLBACK_NATIVE_CALL_H

#include "runtime/call.h"

bool ot_run_native_call(const struct bound_call *call);

#endif
