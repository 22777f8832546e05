/* Sets a thread's context up, and takes it down when the thread ends. */
#include "trace/context.h"

#include "core/fork.h"
#include "core/recycler.h"
#include "core/settings.h"
#include "runtime/profile.h"
#include "runtime/shutdown.h"
#include "runtime/workspace.h"
#include "trace/plan_cache.h"
#include "trace/sym.h"

_Thread_local struct context ot_context;

static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_key_t thread_end;
static bool has_key;

/* A trace that the thread has left open runs nothing. */
static void end_context(void *argument)
{
    struct context *context = argument;
    if (ot_is_forked)
        return;
    if (!recorder_is_empty(&context->recorder))
        ot_fail(FAIL_SCOPE_ORDER, "the thread has ended inside the trace '%s', so that has not run",
                context->trace_name);
    else if (context->scopes.count)
        ot_begin_callback(); /* so that leaving them queues nothing */
    while (context->scopes.count)
        ot_scope_exit(context, context->scopes.items[context->scopes.count - 1].id);
    ot_recorder_release(&context->recorder);
    ot_stream_release(context->ambient.stream);
    ARRAY_RELEASE(context->scopes);
    ARRAY_RELEASE(context->owned);
    *context = (struct context){0};
    ot_sym_leave_thread();
    ot_plan_cache_leave_thread();
    ot_workspace_leave_thread();
    ot_handle_leave_thread();
    ot_recycler_leave_thread();
    ot_fork_note_thread(false);
}

/* Outside a trace the calls before an exit would have run, so they do. Those of exit handlers then
 * run at once. */
static void finish_open_trace(void)
{
    struct context *context = &ot_context;
    if (context->ambient.handler != &ot_trace_handler)
        return;
    if (context->call_depth) {
        ot_warn("exit was called inside a call of the library, so the trace '%s' has not run",
                context->trace_name);
        return;
    }
    ot_recorder_flush(&context->recorder, context->trace_name);
    context->ambient.handler = &ot_eager_handler;
}

static void start_process(void)
{
    ot_set_exit_prologue(finish_open_trace);
    ot_claim_outputs();
    if (ot_settings()->timeline)
        ot_profile_start(ot_settings()->timeline);
    has_key = pthread_key_create(&thread_end, end_context) == 0;
}

void ot_context_start(struct context *context)
{
    context->recycler = &ot_recycler;
    context->spare_slots = &ot_spare_slots;
    ot_fork_note_thread(true);
    ot_watch_thread_for_exit();
    context->ambient = (struct ambient){.handler = &ot_eager_handler,
                                        .stream = &ot_main_stream,
                                        .race_policy = ot_settings()->races,
                                        .chosen_race_policy = ot_settings()->races,
                                        .never_traces = ot_settings()->eager};
    context->call = &ot_call;
    pthread_once(&once, start_process);
    context->dumps = ot_settings()->dump != NULL;
    if (has_key)
        pthread_setspecific(thread_end, context);
}
