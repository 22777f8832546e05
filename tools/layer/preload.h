/* The few things that the layer needs done before it is loaded. The command preloads them into
 * every process, where they only pass calls on until the layer sets a hook. */
#ifndef OT_LAYER_PRELOAD_H
#define OT_LAYER_PRELOAD_H

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* It lives here because a signal handler can use only the thread-local data of the first libraries.
 */
struct guard_thread {
    volatile bool traps_system_calls; /* the kernel reads it as a byte */
    volatile bool is_armed, is_stepping;
    bool is_watched; /* it has enqueued a command whose memory is guarded */
    unsigned pauses;
    uintptr_t last_fault; /* that was on no guarded byte */
    unsigned unlocks_at_fault;
};

typedef int action_setter(int number, const struct sigaction *action, struct sigaction *old);
/* `caller` is the return address of the call that gives the memory up. */
typedef void release_hook(const void *start, size_t bytes, const void *caller);
/* For a call that fills the memory from a file, or else writes it to one. */
typedef void file_hook(uintptr_t start, size_t bytes, bool fills, const void *caller);
typedef void pause_hook(bool pauses);

struct preload {
    /* A protection key, or -1. A thread gets its rights from the one that made it, so only a key
     * that is older than all threads leaves them all free to use its pages. */
    int key;
    struct guard_thread *(*thread)(void);
    action_setter *set_real_action;
    action_setter *_Atomic set_action;
    release_hook *_Atomic before_release;
    file_hook *_Atomic on_file_call;
    pause_hook *_Atomic around_new_thread;
};

#define PRELOAD_SYMBOL "optrace_preload"

#endif
