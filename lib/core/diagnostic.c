#include "core/diagnostic.h"

#include "core/c_locale.h"
#include "core/hash_table.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

static const optrace_diagnostic failures[] = {
#define X(name, kind, status, hint) {OPTRACE_ERROR_##status, kind, NULL, hint},
    FAILURES(X)
#undef X
};

_Thread_local struct call_state ot_call;

static _Thread_local struct error_text error;

/* A thread is listed from its first error until it ends. */
static _Thread_local struct listed_thread {
    const struct error_text *error; /* null while it is not listed */
    const struct call_state *call;
    atomic_bool is_unread;
    struct listed_thread *prev, *next;
} this_thread;

static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static struct listed_thread *threads;
static pthread_key_t thread_end;
static bool has_key;

static void print(const struct error_text *text, const char *reason)
{
    const char *hint = text->diagnostic.hint;
    fprintf(stderr, "optrace: error: %s\n  %s%s%s\n", text->diagnostic.message, reason,
            *hint ? "; " : "", hint);
}

static void print_if_unread(struct listed_thread *thread)
{
    if (atomic_exchange(&thread->is_unread, false) && thread->call->status != OPTRACE_OK)
        print(thread->error, "optrace_error was never called, and later calls did nothing");
}

static void end_thread(void *unused)
{
    (void)unused;
    pthread_mutex_lock(&list_lock);
    print_if_unread(&this_thread);
    DL_DELETE(threads, &this_thread);
    this_thread.error = NULL;
    pthread_mutex_unlock(&list_lock);
}

/* The errors so far are the parent's to print, and one of its threads may have had the lock. */
static void start_child(void)
{
    list_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    threads = NULL;
    this_thread.is_unread = false;
    if (this_thread.error)
        DL_APPEND(threads, &this_thread);
}

__attribute__((constructor)) static void start_process(void)
{
    has_key = pthread_key_create(&thread_end, end_thread) == 0;
    pthread_atfork(NULL, NULL, start_child);
}

static void list_thread(void)
{
    if (this_thread.error || !has_key || pthread_setspecific(thread_end, &this_thread) != 0)
        return;
    pthread_mutex_lock(&list_lock);
    this_thread.error = &error;
    this_thread.call = &ot_call;
    DL_APPEND(threads, &this_thread);
    pthread_mutex_unlock(&list_lock);
}

static void set_unread(bool is_unread)
{
    atomic_store_explicit(&this_thread.is_unread, is_unread, memory_order_release);
}

void ot_print_error(const char *reason)
{
    set_unread(false);
    print(&error, reason);
}

void ot_print_unread_errors(void)
{
    struct listed_thread *thread;
    pthread_mutex_lock(&list_lock);
    DL_FOREACH (threads, thread)
        print_if_unread(thread);
    pthread_mutex_unlock(&list_lock);
}

void ot_set_error_aside(struct saved_error *saved)
{
    *saved = (struct saved_error){ot_call, error, this_thread.is_unread};
    ot_call.op = NULL;
    ot_clear_error();
}

void ot_restore_error(const struct saved_error *saved)
{
    ot_call = saved->call;
    error = saved->text;
    set_unread(saved->is_unread);
}

void ot_set_error(enum failure failure, const char *hint, const char *format, ...)
{
    if (ot_failed())
        return;
    error.diagnostic = failures[failure];
    ot_call.status = error.diagnostic.status;

    va_list arguments;
    va_start(arguments, format);
    ot_vsnprintf(error.cause, sizeof error.cause, format, arguments);
    va_end(arguments);
    error.diagnostic.message = error.cause;
    if (ot_call.op) {
        char place[PLACE_BYTES];
        ot_site_describe(ot_call.site, place);
        snprintf(error.message, sizeof error.message, "optrace_%s: %s (at %s)", ot_call.op,
                 error.cause, place);
        error.diagnostic.message = error.message;
    }
    if (hint) {
        snprintf(error.hint, sizeof error.hint, "%s", hint);
        error.diagnostic.hint = error.hint;
    }
    /* That one only stops a callback's calls, and goes when the callback returns. */
    if (failure != FAIL_IN_CALLBACK)
        list_thread();
    set_unread(failure != FAIL_IN_CALLBACK);
}

const optrace_diagnostic *ot_error(void)
{
    set_unread(false);
    return ot_failed() ? &error.diagnostic : NULL;
}

const char *ot_error_cause(void)
{
    set_unread(false);
    return ot_failed() ? error.cause : "";
}

void ot_clear_error(void)
{
    set_unread(false);
    ot_call.status = OPTRACE_OK;
}

struct call_state ot_begin_callback(void)
{
    struct call_state outer = ot_call;
    ot_call.op = NULL; /* so that the error looks up no place */
    ot_fail(FAIL_IN_CALLBACK, "a callback must not call the library");
    return outer;
}

enum failure ot_current_failure(void)
{
    for (size_t i = 0; i < sizeof failures / sizeof *failures; i++)
        if (error.diagnostic.kind == failures[i].kind)
            return (enum failure)i;
    return FAIL_CALLBACK;
}

bool ot_take_error(enum failure failure)
{
    bool matches = ot_failed() && error.diagnostic.kind == failures[failure].kind;
    if (matches)
        ot_clear_error();
    return matches;
}
