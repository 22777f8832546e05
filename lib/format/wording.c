/* Puts findings into words. */
#include "format/findings.h"

#include "format/analysis.h"

#include <inttypes.h>

struct wording {
    struct text buffer, message, hint;
    uint32_t at, line, other_line;
};

static const char *verb_of(const struct action *access)
{
    return access->kind == ACTION_WRITE ? "writes" : "reads";
}

static const char *op_of(const struct survey *survey, const struct action *action)
{
    return ot_ops[statement_of(survey, action)->op].name;
}

static void word_race(const struct survey *survey, const struct program_finding *finding,
                      struct wording *wording)
{
    const struct action *later = &survey->actions.items[finding->subject];
    const struct action *earlier = &survey->actions.items[finding->other_action];
    const struct buffer *buffer = &survey->buffers.items[later->subject];
    struct indices_text indices = {""};
    bool is_real = finding->kind == FINDING_RACE;
    ot_text_printf(&wording->message, "%srace on '%s': %s on %s %s ", is_real ? "" : "possible ",
                   ot_text_string(&wording->buffer), op_of(survey, later),
                   queue_name(survey, later->queue), verb_of(later));
    if (is_real && !buffer->has_unknown_size) {
        struct region regions[2];
        ot_action_region(survey, later, &regions[0]);
        ot_action_region(survey, earlier, &regions[1]);
        struct shared_bytes shared = ot_regions_shared(&regions[0], &regions[1]);
        ot_text_printf(&wording->message, "%" PRId64 " bytes (from %" PRId64 " to %" PRId64 ")",
                       shared.count, shared.first, shared.last);
        indices = ot_indices_text(&buffer->shape, shared);
    } else {
        ot_text_add(&wording->message, is_real ? "bytes" : "what may be bytes");
    }
    ot_text_printf(&wording->message, " that %s on %s %s on line %u, and nothing orders the two",
                   op_of(survey, earlier), queue_name(survey, earlier->queue), verb_of(earlier),
                   wording->other_line);
    if (*indices.string)
        ot_text_printf(&wording->message, "; they share %s", indices.string);
    ot_text_printf(&wording->hint,
                   "%sadd record_event(e, %s) after line %u and wait_event(e, %s) before line %u, "
                   "for a new event e; 'optrace fix' adds them",
                   is_real ? "" : "a range depends on a symbol: give its value with --size, or ",
                   ot_stream_argument(survey, earlier), wording->other_line,
                   ot_stream_argument(survey, later), wording->line);
}

static void word_late_use(const struct program *program, const struct program_finding *finding,
                          struct wording *wording)
{
    const struct late_use *use = &program->late_uses.items[finding->subject];
    const char *name = name_text(program, use->name);
    bool by_scope = program->statements.items[finding->other_statement].op == OP_EXIT;
    bool is_output = program->statements.items[finding->statement].form == FORM_OUTPUT;
    wording->at = use->at;
    ot_text_add(&wording->buffer, name);
    ot_text_printf(&wording->message, "'%s' is used after %sline %u has freed it", name,
                   by_scope ? "the exit on " : "", wording->other_line);
    if (by_scope)
        ot_text_add(&wording->hint, "a trace or an arena frees what is made in it, unless kept");
    else
        ot_text_add(&wording->hint, is_output ? "outputs are read at the end, so do not free one"
                                              : "free it after its last use");
}

static void word_action(const struct survey *survey, const struct program_finding *finding,
                        struct wording *wording)
{
    const struct program *program = survey->program;
    const struct action *action = &survey->actions.items[finding->subject];
    if (action_is_access(action))
        ot_add_printable(&wording->buffer,
                         program_string(program, survey->buffers.items[action->subject].label));
    if (finding->kind == FINDING_UNRECORDED_EVENT) {
        ot_text_printf(&wording->message, "'%s' has not been recorded yet, so %s orders nothing",
                       name_text(program, survey->events.items[action->subject]),
                       op_of(survey, action));
        ot_text_add(&wording->hint, "a wait is for the latest record_event before it");
    } else if (finding->kind == FINDING_UNINITIALIZED_READ) {
        ot_text_printf(&wording->message, "%s reads elements of '%s' that nothing has written",
                       op_of(survey, action), ot_text_string(&wording->buffer));
        ot_text_add(&wording->hint, "empty sets no values: fill the tensor, or use zeros");
    } else if (finding->kind == FINDING_REDUNDANT_WAIT) {
        ot_text_printf(&wording->message, "this wait adds no order that %s would lack without it",
                       queue_name(survey, action->queue));
        ot_text_add(&wording->hint, "remove it, or run 'optrace fix --prune'");
    } else {
        word_race(survey, finding, wording);
    }
}

static struct wording wording_of(const struct survey *survey, const struct program_finding *finding)
{
    const struct statement *statements = survey->program->statements.items;
    struct wording wording = {.at = statements[finding->statement].at,
                              .line = statements[finding->statement].line};
    if (finding->other_statement != NO_INDEX)
        wording.other_line = statements[finding->other_statement].line;
    if (finding->kind == FINDING_USE_AFTER_FREE)
        word_late_use(survey->program, finding, &wording);
    else
        word_action(survey, finding, &wording);
    return wording;
}

bool ot_report_program_finding(struct report *report, const struct survey *survey,
                               const struct program_finding *finding)
{
    const struct source *source = &survey->program->source;
    struct wording wording = wording_of(survey, finding);
    struct text quote = {0};
    ot_source_quote(source, wording.at, &quote);
    struct finding worded = {
        .kind = finding->kind,
        .place = {source->path, (int)wording.line},
        .other = {wording.other_line ? source->path : NULL, (int)wording.other_line},
        .buffer = wording.buffer.bytes.count ? ot_text_string(&wording.buffer) : NULL,
        .message = ot_text_string(&wording.message),
        .hint = ot_text_string(&wording.hint)};
    bool ok = !ot_failed() && ot_report_add(report, &worded, ot_text_string(&quote));
    ot_text_release(&quote);
    ot_text_release(&wording.buffer);
    ot_text_release(&wording.message);
    ot_text_release(&wording.hint);
    return ok;
}
