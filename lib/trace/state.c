#include "trace/state.h"

#include <string.h>

enum { MAX_STATES = 1024, LONGEST_NAME = 63 };

enum built_in { AUTOCAST, DETERMINISTIC, INFERENCE, RACE_POLICY, BUILT_INS };

struct state {
    char name[LONGEST_NAME + 1];
    int64_t initial;
    optrace_state_callback *callback;
    void *user;
};

/* States are only added, so finding one takes no lock. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct state states[MAX_STATES];
static atomic_uint state_count;

static struct state built_ins[BUILT_INS] = {[AUTOCAST] = {.name = "autocast"},
                                            [DETERMINISTIC] = {.name = "deterministic"},
                                            [INFERENCE] = {.name = "inference"},
                                            [RACE_POLICY] = {.name = "race_policy"}};

static struct state *find_among(struct state *list, unsigned count, const char *name)
{
    for (unsigned i = 0; i < count; i++)
        if (strcmp(list[i].name, name) == 0)
            return &list[i];
    return NULL;
}

static bool add_state(const struct state *state)
{
    const struct state *known = find_among(states, state_count, state->name);
    if (known)
        return (known->initial == state->initial && known->callback == state->callback &&
                known->user == state->user) ||
               ot_fail_with_hint(FAIL_ARGUMENT, "choose another name",
                                 "the state '%s' is already defined differently", state->name);
    if (state_count == MAX_STATES)
        return ot_fail(FAIL_LIMIT, "the limit of %d states is reached", MAX_STATES);
    states[state_count] = *state;
    state_count++;
    return true;
}

bool ot_state_define(const char *name, int64_t initial, optrace_state_callback *callback,
                     void *user)
{
    size_t length = strnlen(name, LONGEST_NAME + 1);
    if (length > LONGEST_NAME)
        return ot_fail(FAIL_LIMIT, "the name passes the limit of %d bytes", LONGEST_NAME);
    if (!length || find_among(built_ins, BUILT_INS, name))
        return ot_fail_with_hint(FAIL_ARGUMENT, "choose another name", "the name '%s' is %s", name,
                                 length ? "built in" : "empty");
    struct state state = {.initial = initial, .callback = callback, .user = user};
    memcpy(state.name, name, length);
    pthread_mutex_lock(&lock);
    bool ok = add_state(&state);
    pthread_mutex_unlock(&lock);
    return ok;
}

struct state *ot_state_find(const char *name)
{
    struct state *state = find_among(states, state_count, name);
    if (!state)
        state = find_among(built_ins, BUILT_INS, name);
    if (!state)
        ot_fail_with_hint(FAIL_ARGUMENT, "call optrace_define_state first",
                          "there is no state '%.80s'", name);
    return state;
}

static enum built_in built_in_of(const struct state *state)
{
    enum built_in which = AUTOCAST;
    while (which < BUILT_INS && state != &built_ins[which])
        which++;
    return which;
}

int64_t ot_state_value(const struct context *context, const struct state *state)
{
    const struct ambient *ambient = &context->ambient;
    const int64_t modes[BUILT_INS] = {[AUTOCAST] = ambient->autocasts,
                                      [DETERMINISTIC] = ambient->is_deterministic,
                                      [INFERENCE] = ambient->is_inference,
                                      [RACE_POLICY] = ambient->race_policy};
    enum built_in which = built_in_of(state);
    if (which < BUILT_INS)
        return modes[which];
    for (const struct scope *scope = NULL; (scope = outer_state_scope(context, scope));)
        if (scope->subject == state)
            return scope->value;
    return state->initial;
}

/* A callback is host code, which a replay leaves out as it does the rest of a body. */
static void tell(const struct context *context, const struct state *state, int64_t from, int64_t to,
                 bool is_entering)
{
    if (state->callback && !context->is_replaying)
        state->callback(state->name, from, to, is_entering, state->user);
}

static void finish_state(struct context *context, struct scope *scope)
{
    const struct state *state = scope->subject;
    context->ambient.state = scope->outer.state;
    tell(context, state, scope->value, ot_state_value(context, state), false);
}

struct scope *ot_scope_enter_state(struct context *context, struct state *state, int64_t value)
{
    if (built_in_of(state) < BUILT_INS) {
        ot_fail(FAIL_ARGUMENT, "the state '%s' is built in, and optrace_enter_%s sets it",
                state->name, state->name);
        return NULL;
    }
    int64_t before = ot_state_value(context, state);
    struct scope *scope = ot_scope_enter(context, false);
    if (!scope)
        return NULL;
    scope->subject = state;
    scope->value = value;
    scope->finish = finish_state;
    uint32_t place = context->ambient.state = context->scopes.count;
    tell(context, state, before, value, true);
    return &context->scopes.items[place - 1];
}
