/* Shares the signals between the guard's traps and the program's own handlers. The program sets and
 * queries its handlers as ever, and they are called with the key allowed. */
#ifndef OT_LAYER_SIGNALS_H
#define OT_LAYER_SIGNALS_H

#include <signal.h>
#include <stdbool.h>

typedef void signal_handler(int number, siginfo_t *info, void *context);

/* From now on `entry` takes SIGSEGV. With `takes_all` it also takes SIGTRAP, SIGSYS, and any signal
 * that has a handler. Calling this again takes back what a direct system call has replaced. */
void ot_signals_take(signal_handler *entry, bool takes_all);
/* Does what the program has asked for on that signal. */
void ot_signal_pass_on(int number, siginfo_t *info, void *context);
/* Whether the calling thread can take the traps now. It may be given a stack for them. */
bool ot_thread_can_take_traps(void);

#endif
