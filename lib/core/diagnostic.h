/* The thread's sticky error, and the one list of named failures.
 * An internal function that fails has called ot_fail, and returns false or null. */
#ifndef OT_CORE_DIAGNOSTIC_H
#define OT_CORE_DIAGNOSTIC_H

#include "core/place.h"
#include "core/text.h"
#include "core/warning.h"

#include <optrace.h>

/* NAME, public kind, status, default hint. Programs may compare kinds, so they never change. */
#define FAILURES(X)                                                                                \
    X(ARGUMENT, "bad_argument", ARGUMENT, "the op's man page says what it accepts")                \
    X(AXIS, "bad_axis", ARGUMENT, "axes count from 0, or from -1 at the end")                      \
    X(RANGE, "bad_range", ARGUMENT, "keep the range inside the axis")                              \
    X(BYTE_COUNT, "bad_byte_count", ARGUMENT, "pass the element count times the element size")     \
    X(SETTING, "bad_setting", ARGUMENT, "correct the environment variable, or unset it")           \
    X(NOT_WRITABLE, "not_writable", ARGUMENT, "write to a tensor with memory of its own")          \
    X(SIGNATURE, "bad_signature", ARGUMENT, "declare the kernel's parameters in their order")      \
    X(NO_SOURCE, "no_kernel_source", ARGUMENT, "give both sources, or a portable one")             \
    X(CALLBACK, "callback_failed", DEVICE, "a callback gives 0 when it has succeeded")             \
    X(IN_CALLBACK, "call_in_callback", SCOPE, "make the call outside the callback")                \
    X(NULL_HANDLE, "null_handle", HANDLE, "a call that fails returns a null handle")               \
    X(STALE_HANDLE, "stale_handle", HANDLE,                                                        \
      "trace and arena scopes free their handles at exit, except those passed to optrace_keep")    \
    X(FORGED_HANDLE, "forged_handle", HANDLE, "pass handles as the library returned them")         \
    X(WRONG_HANDLE, "wrong_handle_kind", HANDLE, "pass handles as the library returned them")      \
    X(BORROWED_HANDLE, "borrowed_handle", HANDLE, "free only the streams that you made")           \
    X(INVALID_TENSOR, "invalid_tensor", HANDLE, "free the tensor and compute it again")            \
    X(PENDING_TENSOR, "pending_tensor", HANDLE, "share a tensor after its trace scope has ended")  \
    X(SHAPE, "shape_mismatch", SHAPE, "the op's man page says which shapes it accepts")            \
    X(MIXED_DEVICES, "mixed_devices", ARGUMENT, "move one with optrace_to_device or optrace_copy") \
    X(HOST_TENSOR, "host_tensor", ARGUMENT, "optrace_copy a row-major host tensor to the device")  \
    X(OVERLAP, "overlapping_wraps", ARGUMENT, "use the two in different traces, or wrap once")     \
    X(DTYPE, "bad_dtype", DTYPE, "convert the tensor with optrace_cast")                           \
    X(SCOPE_ORDER, "scope_order", SCOPE, "exit each scope once, innermost first, on its thread")   \
    X(NOT_CURRENT, "stream_not_current", SCOPE, "pass optrace_current_stream() as 'from'")         \
    X(FAKE, "fake_tensor", SCOPE, "a fake scope gives shapes only: compute data outside it")       \
    X(GRAPH_BREAK, "graph_break", SCOPE, "move the call out of the trace")                         \
    X(NOT_DETERMINISTIC, "not_deterministic", SCOPE,                                               \
      "make the call outside the deterministic scope")                                             \
    X(OUTER_CHANGE, "changes_outer_value", SCOPE, "compute a new tensor, and give it as a result") \
    X(MISSED_GUARD, "missed_guard", SCOPE,                                                         \
      "pass the value as a scalar or in config, or name it with optrace_guard")                    \
    X(NO_DERIVATIVE, "no_derivative", SCOPE, "detach its inputs, or use optrace_custom_vjp")       \
    X(OVERWRITTEN, "overwritten_saved_tensor", SCOPE,                                              \
      "write after optrace_backward, or use a clone")                                              \
    X(NOT_BATCHABLE, "not_batchable", SCOPE, "make the call outside optrace_vmap")                 \
    X(RACE, "race", RACE, "add the missing wait")                                                  \
    X(INDEX, "index_out_of_range", INDEX, "an index must be at least 0 and below the axis's size") \
    X(LIMIT, "limit", LIMIT, "the manual lists the limits")                                        \
    X(HOST_MEMORY, "out_of_host_memory", MEMORY, "free memory, or work in smaller pieces")         \
    X(DEVICE_MEMORY, "out_of_device_memory", MEMORY, "free tensors, or work in smaller pieces")    \
    X(NO_DEVICE, "no_device", NO_DEVICE, "unset OPTRACE_DEVICE to get the best device")            \
    X(DEVICE, "device_failed", DEVICE, "check the device and its driver")                          \
    X(FORKED, "used_after_fork", DEVICE, "fork before the first call, or call exec in the child")  \
    X(EXITING, "process_exiting", DEVICE, "do this before exit is called or main returns")         \
    X(COMPILE, "kernel_build_failed", DEVICE, "OPTRACE_LOG=kernels prints the source")             \
    X(INTERNAL, "internal", INTERNAL, "this is a fault in liboptrace: please report it")

enum { CAUSE_BYTES = 2 * PLACE_BYTES + 896, HINT_BYTES = PLACE_BYTES + 320 };
enum { MESSAGE_BYTES = CAUSE_BYTES + PLACE_BYTES + 64 };

enum failure {
#define X(name, kind, status, hint) FAIL_##name,
    FAILURES(X)
#undef X
};

/* The outermost public call that the thread is in, and what it has left behind. */
struct call_state {
    const char *op; /* without the prefix; null outside a call */
    call_site site;
    optrace_status status;
};

extern _Thread_local struct call_state ot_call;

/* For the program's code in the midst of a call: an error stops whatever that code calls, until the
 * result is put back in ot_call. */
struct call_state ot_begin_callback(void);

/* These keep an earlier error. The message gains the call and its place. */
void ot_set_error(enum failure failure, const char *hint, const char *format, ...)
    PRINTF_LIKE(3, 4);
#define ot_fail(failure, ...) (ot_set_error(failure, NULL, __VA_ARGS__), ot_false())
#define ot_fail_with_hint(failure, hint, ...) (ot_set_error(failure, hint, __VA_ARGS__), ot_false())

/* A call, so that dropping the value of ot_fail draws no warning. */
static inline bool ot_false(void)
{
    return false;
}

static inline bool ot_failed(void)
{
    return __builtin_expect(ot_call.status != OPTRACE_OK, false);
}

/* These two count as reading it. An error that is neither read nor cleared is printed when its
 * thread ends. */
const optrace_diagnostic *ot_error(void);
/* The cause alone, without the call and its place. */
const char *ot_error_cause(void);
void ot_clear_error(void);
/* Of the error that is set. A kind of the program's own counts as a callback's failure. */
enum failure ot_current_failure(void);
/* Clears the error if it is that one. */
bool ot_take_error(enum failure failure);

/* Prints the thread's error on stderr, with the reason for doing so. */
void ot_print_error(const char *reason);
/* For the end of the process: prints the unread error of every thread. */
void ot_print_unread_errors(void);

/* Fixed buffers, because running out of memory must be reportable. */
struct error_text {
    optrace_diagnostic diagnostic;
    char cause[CAUSE_BYTES];
    char message[MESSAGE_BYTES];
    char hint[HINT_BYTES];
};

struct saved_error {
    struct call_state call;
    struct error_text text;
    bool is_unread;
};

/* These go around work that must be done whatever the thread's error, and must not replace it. */
void ot_set_error_aside(struct saved_error *saved);
void ot_restore_error(const struct saved_error *saved);

#endif
