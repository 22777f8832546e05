#include "function/routine.h"

#include "function/replay.h"

#include <string.h>

enum { MAX_KNOWN_CALLS = 256 };

struct learner {
    struct run_listener listener;
    struct replay_outcome outcome;
    struct scalar_log log;
    int64_t *versions;
    struct known_call *known;
    bool has_ended; /* the replay has, so the next flush is its last */
    bool has_flushed;
};

static unsigned signature_bytes(const struct arguments *arguments)
{
    return arguments->signature_words * (unsigned)sizeof(uint64_t);
}

struct known_call *ot_routine_find(struct routine *routine, const struct arguments *arguments)
{
    struct known_call *known = routine->latest;
    if (!known || known->signature_words != arguments->signature_words ||
        memcmp(known->signature, arguments->signature, signature_bytes(arguments)) != 0)
        HASH_FIND(hh, routine->table, arguments->signature, signature_bytes(arguments), known);
    if (!known)
        return NULL;
    const struct shortcut *shortcut = known->shortcut;
    if (shortcut && shortcut->plan && plan_is_used_up(shortcut->plan)) {
        HASH_DEL(routine->table, known);
        ot_known_call_release(known);
        return routine->latest = NULL;
    }
    atomic_fetch_add_explicit(&known->references, 1, memory_order_relaxed);
    return routine->latest = known;
}

void ot_known_call_release(struct known_call *known)
{
    if (!known || atomic_fetch_sub(&known->references, 1) > 1)
        return;
    ot_shortcut_free(known->shortcut);
    ot_free(known);
}

/* One with a shortcut has been used again, so the oldest without goes first. */
static struct known_call *evict(struct routine *routine)
{
    struct known_call *oldest = routine->table;
    while (oldest && oldest->has_tried_shortcut)
        oldest = oldest->hh.next;
    oldest = oldest ? oldest : routine->table;
    HASH_DEL(routine->table, oldest);
    routine->latest = NULL;
    return oldest;
}

void ot_routine_remember(struct routine *routine, const struct arguments *arguments)
{
    unsigned bytes = signature_bytes(arguments);
    struct known_call *known = ot_failed() ? NULL : ot_alloc_zeroed(1, sizeof *known + bytes);
    if (!known)
        return;
    known->references = 1;
    known->signature_words = arguments->signature_words;
    memcpy(known->signature, arguments->signature, bytes);
    struct known_call *evicted = NULL, *twin;
    pthread_mutex_lock(routine->lock);
    HASH_FIND(hh, routine->table, known->signature, bytes, twin);
    if (!twin && HASH_COUNT(routine->table) == MAX_KNOWN_CALLS)
        evicted = evict(routine);
    if (!twin)
        HASH_ADD_KEYPTR(hh, routine->table, known->signature, bytes, known);
    bool is_added = known->hh.tbl;
    pthread_mutex_unlock(routine->lock);
    ot_known_call_release(evicted);
    if (!is_added)
        ot_free(known);
}

static void learn_from_run(struct run_listener *listener, struct recorder *recorder,
                           struct plan *plan)
{
    struct learner *learner = (struct learner *)listener;
    learner->outcome.recorder = recorder;
    learner->outcome.plan = plan;
    if (learner->has_ended && !learner->has_flushed)
        learner->known->shortcut = ot_shortcut_make(&learner->outcome);
    learner->has_flushed = true;
}

static bool may_have_shortcut(const struct context *context, const struct script *script)
{
    const struct handler *handler = context->ambient.handler;
    return (handler == &ot_fake_handler ||
            (handler == &ot_eager_handler && !context->ambient.never_traces)) &&
           !script->needs_host && !context->dumps && !context->ambient.level &&
           !may_add_branches(context, script);
}

/* Inlined, it makes GCC 12 warn of a pointer that end_learning does take back. */
__attribute__((noinline)) static bool
begin_learning(struct context *context, struct learner *learner, const struct arguments *arguments)
{
    learner->versions = ot_alloc_zeroed(arguments->count, sizeof *learner->versions);
    if (!learner->versions)
        return false;
    for (uint32_t i = 0; i < arguments->count; i++)
        if (arguments->list[i].kind == HANDLE_TENSOR)
            learner->versions[i] = ot_op_version_counter(arguments->list[i].tensor);
    learner->outcome.versions = learner->versions;
    learner->outcome.log = &learner->log;
    learner->log.argument_count = arguments->count;
    learner->listener = (struct run_listener){learn_from_run, NULL, context->recorder.listener};
    context->recorder.listener = &learner->listener;
    context->scalar_log = &learner->log;
    return true;
}

static void end_learning(struct context *context, struct learner *learner)
{
    if (!context->ambient.handler->has_device && !ot_failed())
        learner->known->shortcut = ot_shortcut_make(&learner->outcome);
    context->recorder.listener = learner->listener.outer;
    context->scalar_log = NULL;
    ot_scalar_log_release(&learner->log);
    ot_free(learner->versions);
}

void ot_routine_replay(struct context *context, const struct routine *routine,
                       struct known_call *known, const struct arguments *arguments,
                       const char *name, optrace_value *out)
{
    const struct script *script = &routine->script;
    struct learner learner = {
        .outcome = {.arguments = arguments, .out = out, .outputs = script->outputs.count},
        .known = known};
    bool learns = known && may_have_shortcut(context, script) &&
                  !atomic_exchange(&known->has_tried_shortcut, true) &&
                  begin_learning(context, &learner, arguments);
    const struct scope *trace = ot_failed() ? NULL : ot_scope_enter_trace(context, name, false);
    if (trace) {
        uint64_t scope = trace->id;
        if (!ot_script_replay(context, script, arguments, out, NULL) && !ot_failed())
            ot_fail(FAIL_INTERNAL, "a replay of '%s' has met an answer that its trial did not",
                    name);
        learner.has_ended = true;
        ot_scope_exit(context, scope);
        if (ot_failed())
            ot_drop_values(out, script->outputs.count);
    }
    if (learns)
        end_learning(context, &learner);
}

void ot_routine_run(struct context *context, struct routine *routine,
                    const struct arguments *arguments, const char *name, optrace_value *out)
{
    pthread_mutex_lock(routine->lock);
    struct known_call *known = ot_routine_find(routine, arguments);
    pthread_mutex_unlock(routine->lock);
    if (!known)
        ot_routine_remember(routine, arguments);
    if (known && known->shortcut && !context->ambient.level)
        ot_shortcut_take(context, known->shortcut, arguments, out);
    else
        ot_routine_replay(context, routine, known, arguments, name, out);
    ot_known_call_release(known);
}

void ot_routine_release(struct routine *routine)
{
    while (routine->table)
        ot_known_call_release(evict(routine));
    ot_script_release(&routine->script);
}
