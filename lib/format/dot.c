/* A node is one statement on one queue: "n7_2" is statement 7 on queue 2. */
#include "format/show.h"

#include <string.h>

enum { CAPTION_BYTES = 60 };

struct node {
    uint32_t statement, queue; /* the statement is NO_INDEX for the head of a queue */
};

struct picture {
    const struct survey *survey;
    uint32_t host; /* the queue after the streams' */
    struct column {
        struct text nodes;
        uint32_t last;
    } * columns;
    struct node *records; /* by event */
    struct text edges;
};

static void add_id(struct text *out, struct node node)
{
    if (node.statement == NO_INDEX)
        ot_text_printf(out, "head%u", node.queue);
    else
        ot_text_printf(out, "n%u_%u", node.statement, node.queue);
}

static void add_edge(struct text *out, struct node from, struct node to, const char *style)
{
    ot_text_add(out, "  ");
    add_id(out, from);
    ot_text_add(out, " -> ");
    add_id(out, to);
    ot_text_printf(out, " [%s];\n", style);
}

static void add_escaped(struct text *out, const char *string)
{
    for (const char *at = string; *at;) {
        int length = ot_printable_length(at);
        if (at - string >= CAPTION_BYTES) {
            ot_text_add(out, "...");
            return;
        }
        if (*at == '"' || *at == '\\')
            ot_text_add(out, "\\");
        ot_text_append(out, length ? at : "?", length ? (size_t)length : 1);
        if (*at == '&')
            ot_text_add(out, "amp;");
        at += length ? length : 1;
    }
}

static struct node end_of(const struct picture *picture, uint32_t queue)
{
    return (struct node){picture->columns[queue].last, queue};
}

static struct node place(struct picture *picture, const struct action *action, uint32_t queue)
{
    struct column *column = &picture->columns[queue];
    struct node node = {action->statement, queue};
    if (column->last == action->statement)
        return node;
    const struct statement *statement = statement_of(picture->survey, action);
    struct text label = {0};
    ot_statement_write(picture->survey->program, statement, &label);
    ot_text_add(&column->nodes, "    ");
    add_id(&column->nodes, node);
    ot_text_printf(&column->nodes, " [label=\"%u: ", statement->line);
    add_escaped(&column->nodes, ot_text_string(&label));
    ot_text_add(&column->nodes,
                action_is_access(action) ? "\"];\n" : "\", style=\"filled,rounded\"];\n");
    ot_text_release(&label);
    add_edge(&picture->edges, end_of(picture, queue), node,
             "arrowhead=none, color=gray60, weight=10");
    column->last = action->statement;
    return node;
}

static void add_wait(struct picture *picture, struct node from, struct node to)
{
    if (from.statement != NO_INDEX && from.queue != to.queue)
        add_edge(&picture->edges, from, to, "color=blue");
}

static void draw_action(struct picture *picture, const struct action *action)
{
    bool is_on_host = action->kind >= ACTION_SEE_EVENT;
    struct node node = place(picture, action, is_on_host ? picture->host : action->queue);
    if (action->kind == ACTION_RECORD)
        picture->records[action->subject] = node;
    else if (action->kind == ACTION_WAIT_EVENT || action->kind == ACTION_SEE_EVENT)
        add_wait(picture, picture->records[action->subject], node);
    else if (action->kind == ACTION_WAIT_STREAM)
        add_wait(picture, end_of(picture, action->subject), node);
    else if (action->kind == ACTION_SEE_STREAM)
        add_wait(picture, end_of(picture, action->queue), node);
    for (uint32_t queue = 0; action->kind == ACTION_SEE_DEVICE && queue < picture->host; queue++)
        add_wait(picture, end_of(picture, queue), node);
}

static void draw_race(struct picture *picture, const struct program_finding *finding)
{
    const struct survey *survey = picture->survey;
    const struct action *later = &survey->actions.items[finding->subject];
    struct node ends[] = {
        {finding->other_statement, survey->actions.items[finding->other_action].queue},
        {finding->statement, later->queue}};
    struct text style = {0};
    ot_text_printf(&style, "color=red, fontcolor=red, dir=both, style=%s, label=\" %srace on ",
                   finding->kind == FINDING_RACE ? "bold" : "dashed",
                   finding->kind == FINDING_RACE ? "" : "possible ");
    add_escaped(&style,
                program_string(survey->program, survey->buffers.items[later->subject].label));
    ot_text_add(&style, "\"");
    add_edge(&picture->edges, ends[0], ends[1], ot_text_string(&style));
    ot_text_release(&style);
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        ot_text_add(&picture->edges, "  ");
        add_id(&picture->edges, ends[i]);
        ot_text_add(&picture->edges, " [color=red, penwidth=2];\n");
    }
}

static void add_columns(const struct picture *picture, struct text *out)
{
    ot_text_add(out, "digraph program {\n  newrank=true;\n  ranksep=0.25;\n"
                     "  node [shape=box, style=filled, fillcolor=white, fontname=monospace];\n"
                     "  edge [fontname=monospace];\n");
    for (uint32_t queue = 0; queue <= picture->host; queue++) {
        const struct text *nodes = &picture->columns[queue].nodes;
        if (queue == picture->host && !nodes->bytes.count)
            break;
        ot_text_printf(out,
                       "  subgraph cluster_%u {\n    style=filled;\n    color=gray93;\n"
                       "    head%u [shape=plaintext, fillcolor=gray93, label=\"",
                       queue, queue);
        add_escaped(out, queue == picture->host ? "(host)" : queue_name(picture->survey, queue));
        ot_text_printf(out, "\"];\n%s  }\n", ot_text_string(nodes));
    }
    ot_text_add(out, "  { rank=same;");
    for (uint32_t queue = 0; queue < picture->host; queue++)
        ot_text_printf(out, " head%u;", queue);
    ot_text_printf(out, " }\n%s}\n", ot_text_string(&picture->edges));
}

bool ot_show_picture(const struct findings *findings, struct text *out)
{
    const struct survey *survey = findings->survey;
    struct picture picture = {.survey = survey, .host = survey->queues.count};
    picture.columns = ot_alloc_zeroed(picture.host + 1, sizeof *picture.columns);
    picture.records = ot_alloc_zeroed(survey->events.count + 1, sizeof *picture.records);
    if (picture.columns && picture.records) {
        for (uint32_t queue = 0; queue <= picture.host; queue++)
            picture.columns[queue].last = NO_INDEX;
        for (uint32_t event = 0; event < survey->events.count; event++)
            picture.records[event].statement = NO_INDEX;
        for (uint32_t i = 0; i < survey->actions.count; i++)
            draw_action(&picture, &survey->actions.items[i]);
        for (uint32_t i = 0; i < findings->list.count; i++)
            if (findings->list.items[i].other_action != NO_INDEX)
                draw_race(&picture, &findings->list.items[i]);
        add_columns(&picture, out);
        for (uint32_t queue = 0; queue <= picture.host; queue++)
            ot_text_release(&picture.columns[queue].nodes);
    }
    ot_text_release(&picture.edges);
    ot_free(picture.columns);
    ot_free(picture.records);
    return !ot_failed();
}
