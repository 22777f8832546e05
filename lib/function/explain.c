/* Questions about a function: its arguments and results, and what its latest trace came to. */
#include "function/function.h"

#include <inttypes.h>

struct explanation {
    optrace_explanation shown;
    struct text text;
    struct text strings; /* the breaks' places and explanations, then the guards, each with a NUL */
    optrace_break *breaks;
    const optrace_break **break_list;
    const char **guards;
};

void ot_explanation_free(struct explanation *explanation)
{
    if (!explanation)
        return;
    ot_text_release(&explanation->text);
    ot_text_release(&explanation->strings);
    ot_free(explanation->breaks);
    ot_free((void *)explanation->break_list);
    ot_free((void *)explanation->guards);
    ot_free(explanation);
}

static const char *next_string(const char **at)
{
    const char *string = *at;
    *at += strlen(string) + 1;
    return string;
}

static bool list_parts(const struct function *function, struct explanation *explanation)
{
    const struct break_list *breaks = &function->report.breaks;
    optrace_explanation *shown = &explanation->shown;
    struct text *strings = &explanation->strings;
    for (uint32_t i = 0; i < breaks->list.count; i++) {
        const struct graph_break *found = &breaks->list.items[i];
        char place[PLACE_BYTES];
        ot_site_describe(found->site, place);
        ot_text_append(strings, place, strlen(place) + 1);
        ot_text_printf(strings, "optrace_%s %s", ot_ops[found->op].name,
                       ot_breaks[found->kind].cause);
        ot_text_append(strings, "", 1);
    }
    shown->break_count = (int)breaks->list.count;
    if (function->variant_count)
        shown->guard_count = ot_describe_guards(function->variants[0], strings);
    explanation->breaks = ot_alloc_zeroed(breaks->list.count + 1, sizeof *explanation->breaks);
    shown->breaks = explanation->break_list =
        (const optrace_break **)ot_alloc_zeroed(breaks->list.count + 1, sizeof(void *));
    shown->guards = explanation->guards =
        (const char **)ot_alloc_zeroed((size_t)shown->guard_count + 1, sizeof(void *));
    if (ot_failed())
        return false;
    const char *at = ot_text_string(strings);
    for (uint32_t i = 0; i < breaks->list.count; i++) {
        const struct break_info *info = &ot_breaks[breaks->list.items[i].kind];
        optrace_break *shown_break = &explanation->breaks[i];
        *shown_break = (optrace_break){.kind = info->kind, .hint = info->hint};
        shown_break->place = next_string(&at);
        shown_break->explanation = next_string(&at);
        explanation->break_list[i] = shown_break;
    }
    for (int i = 0; i < shown->guard_count; i++)
        explanation->guards[i] = next_string(&at);
    return true;
}

static const char *plural(int64_t count, const char *ending)
{
    return count == 1 ? "" : ending;
}

static void write_text(const struct function *function, const optrace_explanation *shown,
                       struct text *text)
{
    ot_text_printf(text, "function '%s': ", function->name);
    if (function->skips_body)
        ot_text_printf(text, "%d variant%s", shown->variants, plural(shown->variants, "s"));
    else
        ot_text_add(text, "its body runs on every call");
    if (!function->report.has_run)
        ot_text_add(text, "; it has not been traced by itself\n");
    else if (function->report.has_joined)
        ot_text_add(text, "; it was last traced inside a trace or a fake scope\n");
    else
        ot_text_printf(text, ", %d graph%s, %" PRId64 " launch%s\n", shown->graphs,
                       plural(shown->graphs, "s"), shown->launches, plural(shown->launches, "es"));
    for (int i = 0; i < shown->break_count; i++) {
        const optrace_break *found = shown->breaks[i];
        ot_text_printf(text, "  break (%s) at %s: %s\n    %s\n", found->kind, found->place,
                       found->explanation, found->hint);
    }
    for (int i = 0; i < shown->guard_count; i++)
        ot_text_printf(text, "  guard: %s\n", shown->guards[i]);
}

const optrace_explanation *ot_op_explain(struct context *context, struct function *f)
{
    (void)context;
    struct explanation *explanation = ot_alloc_zeroed(1, sizeof *explanation);
    if (!explanation)
        return NULL;
    pthread_mutex_lock(&f->lock);
    explanation->shown = (optrace_explanation){
        .variants = f->variant_count, .graphs = f->report.graphs, .launches = f->report.launches};
    if (list_parts(f, explanation))
        write_text(f, &explanation->shown, &explanation->text);
    explanation->shown.text = ot_text_string(&explanation->text);
    struct explanation *dropped = ot_failed() ? explanation : f->explanation;
    if (!ot_failed())
        f->explanation = explanation;
    pthread_mutex_unlock(&f->lock);
    ot_explanation_free(dropped);
    return ot_failed() ? NULL : &explanation->shown;
}

int ot_op_input_count(struct context *context, struct function *f)
{
    (void)context;
    return (int)f->inputs;
}

int ot_op_output_count(struct context *context, struct function *f)
{
    (void)context;
    return (int)f->outputs;
}
