/* Copies a program's lines, and puts events, records and waits between them. */
#include "format/analysis.h"

#include <stdio.h>
#include <string.h>

struct fixer {
    const struct survey *survey;
    struct repairs repairs;
    struct action_indices needless;
    uint32_t next_repair, next_needless;
    /* By statement: the access after which an event is recorded, plus 1, and that event's number.
     */
    struct protection {
        uint32_t access, event;
    } * protections;
    struct text *out;
};

static const char event_format[] = "fix%u";

const char *ot_stream_argument(const struct survey *survey, const struct action *access)
{
    const struct program *program = survey->program;
    uint32_t name = statement_of(survey, access)->stream;
    if (name != NO_INDEX)
        return name_text(program, name);
    name = survey->queues.items[access->queue];
    /* A stream stays current after its name is freed. */
    return program->names.items[name].freed_by > access->statement ? name_text(program, name)
                                                                   : "null";
}

static void add_span(struct text *out, struct span span)
{
    ot_text_append(out, span.start, span_length(span));
}

static void copy_lines(const struct fixer *fixer, uint32_t first, uint32_t end)
{
    const struct source *source = &fixer->survey->program->source;
    const char *bytes = ot_text_string(&source->text);
    add_span(fixer->out, (struct span){bytes + source->starts.items[first - 1],
                                       bytes + source->starts.items[end - 1]});
}

/* A new line is indented as the statement that it serves, and ends as the line before it does. */
static void add_call(const struct fixer *fixer, const char *op, uint32_t event,
                     const struct action *access, uint32_t previous_line)
{
    const struct source *source = &fixer->survey->program->source;
    const char *line = ot_source_line(source, statement_of(fixer->survey, access)->line).start;
    ot_text_append(fixer->out, line, strspn(line, " \t"));
    ot_text_printf(fixer->out, "%s(", op);
    ot_text_printf(fixer->out, event_format, event);
    ot_text_printf(fixer->out, ", %s)", ot_stream_argument(fixer->survey, access));
    add_span(fixer->out, ot_source_line_ending(source, previous_line));
}

/* The events are made first of all, where no scope can free them. */
static void add_events(struct fixer *fixer)
{
    struct program *program = fixer->survey->program;
    for (uint32_t i = 0; i < fixer->repairs.list.count; i++) {
        uint32_t access = fixer->repairs.list.items[i].earlier;
        fixer->protections[fixer->survey->actions.items[access].statement].access = access + 1;
    }
    for (uint32_t i = 0, number = 0; i < program->statements.count; i++) {
        if (!fixer->protections[i].access)
            continue;
        char name[32];
        struct span spelling = {name, name};
        do
            spelling.end = name + snprintf(name, sizeof name, event_format, ++number);
        while (ot_program_find_name(program, spelling) != NO_INDEX);
        fixer->protections[i].event = number;
        ot_text_printf(fixer->out, "%s = new_event()", name);
        add_span(fixer->out, ot_source_line_ending(&program->source, program->header_line));
    }
}

static void add_statement(struct fixer *fixer, uint32_t index, uint32_t line)
{
    const struct action *actions = fixer->survey->actions.items;
    for (; fixer->next_repair < fixer->repairs.list.count; fixer->next_repair++) {
        struct repair repair = fixer->repairs.list.items[fixer->next_repair];
        if (actions[repair.later].statement != index)
            break;
        add_call(fixer, "wait_event", fixer->protections[actions[repair.earlier].statement].event,
                 &actions[repair.later], line - 1);
    }
    if (fixer->next_needless < fixer->needless.list.count &&
        actions[fixer->needless.list.items[fixer->next_needless]].statement == index)
        fixer->next_needless++;
    else
        copy_lines(fixer, line, line + 1);
    struct protection protection = fixer->protections[index];
    if (protection.access)
        add_call(fixer, "record_event", protection.event, &actions[protection.access - 1], line);
}

static void add_lines(struct fixer *fixer)
{
    const struct program *program = fixer->survey->program;
    uint32_t next_line = program->header_line + 1;
    copy_lines(fixer, 1, next_line);
    add_events(fixer);
    for (uint32_t i = 0; i < program->statements.count; i++) {
        uint32_t line = program->statements.items[i].line;
        copy_lines(fixer, next_line, line);
        add_statement(fixer, i, line);
        next_line = line + 1;
    }
    copy_lines(fixer, next_line, source_line_count(&program->source) + 1);
}

bool ot_fix_program(const struct survey *survey, bool prunes, struct text *out)
{
    const struct action_list all_actions = actions_of(survey);
    struct fixer fixer = {.survey = survey, .out = out};
    fixer.protections =
        ot_alloc_zeroed(survey->program->statements.count + 1, sizeof *fixer.protections);
    if (fixer.protections && ot_find_races(survey, true, &fixer.repairs) &&
        (!prunes || ot_find_needless_waits(&all_actions, &fixer.repairs, &fixer.needless)))
        add_lines(&fixer);
    ot_free(fixer.protections);
    ARRAY_RELEASE(fixer.repairs.list);
    ARRAY_RELEASE(fixer.needless.list);
    return !ot_failed();
}
