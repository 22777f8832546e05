#include "core/fork.h"

#include "core/diagnostic.h"

#include <pthread.h>
#include <stdatomic.h>

bool ot_is_forked;

static atomic_bool has_used_driver;
static atomic_int thread_count;
static _Thread_local bool is_counted;

static void judge_child(void)
{
    ot_is_forked |= has_used_driver || thread_count > (int)is_counted;
}

static void add_handler(void)
{
    pthread_atfork(NULL, NULL, judge_child);
}

static void watch_for_fork(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, add_handler);
}

void ot_fork_note_driver(void)
{
    watch_for_fork();
    has_used_driver = true;
}

void ot_fork_note_thread(bool uses_library)
{
    watch_for_fork();
    thread_count += (int)uses_library - (int)is_counted;
    is_counted = uses_library;
}

/* The message has no place, because looking one up takes a lock. */
bool ot_refuse_forked(const char *op)
{
    ot_call.op = NULL;
    ot_set_error(FAIL_FORKED, NULL, "optrace_%s: this process was forked from one that %s", op,
                 has_used_driver ? "had opened a device" : "used the library on another thread");
    return true;
}
