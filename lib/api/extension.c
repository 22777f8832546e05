/* What lets another library's functions fail, and be reported, as ours do. */
#include "api/call.h"

#include <string.h>

static void restore_site(struct context *context, struct scope *scope)
{
    context->forced_site = (call_site)scope->value;
}

optrace_scope ot_op_enter_call_site(struct context *context, const void *return_address)
{
    struct scope *scope = ot_scope_enter(context, false);
    if (!scope)
        return (optrace_scope){0};
    scope->finish = restore_site;
    scope->value = (int64_t)context->forced_site;
    if (!context->forced_site)
        context->forced_site = (call_site)(uintptr_t)return_address;
    return (optrace_scope){scope->id};
}

void ot_op_set_call_site(const void *site)
{
    current_context()->forced_site = (call_site)(uintptr_t)site;
}

void *ot_op_source_site(const char *file, int line)
{
    if (line < 0) {
        ot_fail(FAIL_ARGUMENT, "the line, %d, is negative", line);
        return NULL;
    }
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): it is only ever turned back into a site */
    return (void *)(uintptr_t)ot_source_site(file, line);
}

int ot_op_owner_depth(void)
{
    return (int)current_context()->owner_depth;
}

bool ot_op_is_host(struct tensor *t)
{
    return t->storage && (storage_is_host(t->storage) || t->storage->is_empty_on_host);
}

void ot_op_set_error(const char *kind, const char *message)
{
    static const char *const kinds[] = {
#define X(name, kind, status, hint) kind,
        FAILURES(X)
#undef X
    };
    for (size_t failure = 0; failure < COUNT_OF(kinds); failure++) {
        if (strcmp(kind, kinds[failure]) != 0)
            continue;
        char place[PLACE_BYTES];
        const char *op = ot_call.op;
        ot_site_describe(ot_call.site, place);
        ot_call.op = NULL; /* the message names a function of its own */
        ot_set_error((enum failure)failure, NULL, "%.1000s (at %s)", message, place);
        ot_call.op = op;
        return;
    }
    ot_fail(FAIL_ARGUMENT, "no error has the kind '%.80s'", kind);
}
