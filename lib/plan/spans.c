#include "plan/spans.h"

#include <string.h>

/* With fewer launches a graph saves nothing. Wider plans run step by step. */
enum { FEWEST_LAUNCHES = 3, MAX_STREAMS = 64 };

/* A clock has an entry for each stream: the latest of its work that is known to come earlier. */
enum { NOTHING, EARLIER_WORK, FIRST_NODE };

struct walk {
    const struct plan *plan;
    uint32_t stream_count, event_count;
    bool *is_awaited; /* for each step: it is a record that a later step waits for */
    /* Three tables of clocks. A clock that holds no node is not inside the span. */
    uint32_t *streams, *launched, *events;
    struct span span;
};

static uint32_t *clock_in(const struct walk *walk, uint32_t *table, uint32_t index)
{
    return table + (size_t)index * walk->stream_count;
}

static bool is_inside(const struct walk *walk, const uint32_t *clock)
{
    for (uint32_t i = 0; i < walk->stream_count; i++)
        if (clock[i] >= FIRST_NODE)
            return true;
    return false;
}

static void release_span(struct span *span)
{
    ARRAY_RELEASE(span->entry_steps);
    ARRAY_RELEASE(span->other_streams);
    ARRAY_RELEASE(span->events);
    ARRAY_RELEASE(span->nodes);
    ARRAY_RELEASE(span->edges);
}

static void begin_span(struct walk *walk, uint32_t first_step)
{
    size_t clock_bytes = walk->stream_count * sizeof *walk->streams;
    for (uint32_t i = 0; i < walk->span.events.count; i++)
        memset(clock_in(walk, walk->events, walk->span.events.items[i]), 0, clock_bytes);
    memset(walk->streams, 0, walk->stream_count * clock_bytes);
    memset(walk->launched, 0, walk->stream_count * clock_bytes);
    for (uint32_t i = 0; i < walk->stream_count; i++)
        clock_in(walk, walk->streams, i)[i] = EARLIER_WORK;
    release_span(&walk->span);
    walk->span.first_step = walk->span.end_step = first_step;
}

static uint32_t *awaited_clock(const struct walk *walk, const struct plan_step *step)
{
    return clock_in(walk, step->kind == STEP_WAIT_EVENT ? walk->events : walk->streams,
                    step->subject);
}

/* A graph could do a late wait for outside work only at its start, and a record that is meant for
 * outside work only at its end. Both would cost overlap. */
static bool fits(const struct walk *walk, uint32_t index)
{
    const struct plan_step *step = &walk->plan->steps.items[index];
    bool has_begun = is_inside(walk, clock_in(walk, walk->streams, step->stream));
    if (step->kind == STEP_RECORD)
        return !has_begun || walk->is_awaited[index];
    if (step->kind == STEP_WAIT_EVENT || step->kind == STEP_WAIT_STREAM)
        return !has_begun || is_inside(walk, awaited_clock(walk, step));
    return step->kind == STEP_LAUNCH;
}

static bool take_launch(struct walk *walk, uint32_t index, uint32_t stream)
{
    struct span *span = &walk->span;
    uint32_t *clock = clock_in(walk, walk->streams, stream);
    uint32_t *launched = clock_in(walk, walk->launched, stream);
    uint32_t first_edge = span->edges.count;
    for (uint32_t i = 0; i < walk->stream_count; i++) {
        if (clock[i] >= FIRST_NODE && clock[i] != launched[i] &&
            !ARRAY_PUSH(span->edges, clock[i] - FIRST_NODE))
            return false;
        launched[i] = clock[i];
    }
    clock[stream] = FIRST_NODE + span->nodes.count;
    return ARRAY_PUSH(span->nodes,
                      (struct span_node){index, first_edge, span->edges.count - first_edge});
}

static bool take_record(struct walk *walk, uint32_t index, const struct plan_step *step)
{
    struct span *span = &walk->span;
    uint32_t *clock = clock_in(walk, walk->streams, step->stream);
    uint32_t *event = clock_in(walk, walk->events, step->subject);
    bool was_listed = is_inside(walk, event);
    memcpy(event, clock, walk->stream_count * sizeof *clock);
    if (is_inside(walk, clock))
        return was_listed || ARRAY_PUSH(span->events, step->subject);
    for (uint32_t i = 0; was_listed && i < span->events.count; i++)
        if (span->events.items[i] == step->subject)
            span->events.items[i] = span->events.items[--span->events.count];
    return ARRAY_PUSH(span->entry_steps, index);
}

static bool take_step(struct walk *walk, uint32_t index)
{
    const struct plan_step *step = &walk->plan->steps.items[index];
    if (step->kind == STEP_LAUNCH)
        return take_launch(walk, index, step->stream);
    if (step->kind == STEP_RECORD)
        return take_record(walk, index, step);
    uint32_t *clock = clock_in(walk, walk->streams, step->stream);
    const uint32_t *awaited = awaited_clock(walk, step);
    if (!is_inside(walk, awaited))
        return ARRAY_PUSH(walk->span.entry_steps, index);
    for (uint32_t i = 0; i < walk->stream_count; i++)
        clock[i] = awaited[i] > clock[i] ? awaited[i] : clock[i];
    return true;
}

static bool have_all_joined(const struct walk *walk, uint32_t home)
{
    const uint32_t *joined = clock_in(walk, walk->streams, home);
    for (uint32_t i = 0; i < walk->stream_count; i++) {
        const uint32_t *clock = clock_in(walk, walk->streams, i);
        if (joined[i] != clock[i] && is_inside(walk, clock))
            return false;
    }
    return true;
}

/* Walks as far as steps fit, up to `limit`, and ends the span where its streams last joined. */
static bool walk_from(struct walk *walk, uint32_t first, uint32_t limit, uint32_t *stop)
{
    begin_span(walk, first);
    for (*stop = first; *stop < limit && fits(walk, *stop); ++*stop) {
        uint32_t stream = walk->plan->steps.items[*stop].stream;
        if (!take_step(walk, *stop))
            return false;
        if (walk->span.nodes.count >= FEWEST_LAUNCHES && have_all_joined(walk, stream)) {
            walk->span.end_step = *stop + 1;
            walk->span.home = stream;
        }
    }
    return true;
}

static bool keep_span(struct walk *walk, struct span_list *spans)
{
    struct span *span = &walk->span;
    uint32_t stop;
    if (!walk_from(walk, span->first_step, span->end_step, &stop))
        return false;
    for (uint32_t i = 0; i < walk->stream_count; i++)
        if (i != span->home && is_inside(walk, clock_in(walk, walk->streams, i)) &&
            !ARRAY_PUSH(span->other_streams, i))
            return false;
    for (uint32_t i = 0; i < span->events.count; i++)
        memset(clock_in(walk, walk->events, span->events.items[i]), 0,
               walk->stream_count * sizeof *walk->events);
    if (!ARRAY_PUSH(spans->list, *span))
        return false;
    *span = (struct span){0};
    return true;
}

static void count_objects(struct walk *walk)
{
    for (uint32_t i = 0; i < walk->plan->steps.count; i++) {
        const struct plan_step *step = &walk->plan->steps.items[i];
        bool has_event = step->kind == STEP_RECORD || step->kind == STEP_WAIT_EVENT;
        if (step->stream >= walk->stream_count)
            walk->stream_count = step->stream + 1;
        if (step->kind == STEP_WAIT_STREAM && step->subject >= walk->stream_count)
            walk->stream_count = step->subject + 1;
        if (has_event && step->subject >= walk->event_count)
            walk->event_count = step->subject + 1;
    }
}

static bool find_awaited_records(struct walk *walk)
{
    const struct plan *plan = walk->plan;
    walk->is_awaited = ot_alloc_zeroed((size_t)plan->steps.count + walk->event_count, sizeof(bool));
    if (!walk->is_awaited)
        return false;
    bool *has_later_wait = walk->is_awaited + plan->steps.count;
    for (uint32_t i = plan->steps.count; i-- > 0;) {
        const struct plan_step *step = &plan->steps.items[i];
        if (step->kind == STEP_RECORD)
            walk->is_awaited[i] = has_later_wait[step->subject];
        if (step->kind == STEP_RECORD || step->kind == STEP_WAIT_EVENT)
            has_later_wait[step->subject] = step->kind == STEP_WAIT_EVENT;
    }
    return true;
}

bool ot_find_spans(const struct plan *plan, struct span_list *spans)
{
    struct walk walk = {.plan = plan};
    count_objects(&walk);
    if (plan->launches.count < FEWEST_LAUNCHES || walk.stream_count > MAX_STREAMS)
        return true;
    walk.streams = ot_alloc_zeroed((size_t)2 * walk.stream_count + walk.event_count,
                                   walk.stream_count * sizeof *walk.streams);
    bool ok = walk.streams && find_awaited_records(&walk);
    if (ok) {
        walk.launched = clock_in(&walk, walk.streams, walk.stream_count);
        walk.events = clock_in(&walk, walk.launched, walk.stream_count);
    }
    for (uint32_t first = 0, stop = 0; ok && first < plan->steps.count; first = stop) {
        stop = first + 1;
        if (plan->steps.items[first].kind == STEP_LAUNCH)
            ok = walk_from(&walk, first, plan->steps.count, &stop) &&
                 (walk.span.end_step == first || keep_span(&walk, spans));
    }
    release_span(&walk.span);
    ot_free(walk.streams);
    ot_free(walk.is_awaited);
    return ok;
}

void ot_spans_release(struct span_list *spans)
{
    for (uint32_t i = 0; i < spans->list.count; i++)
        release_span(&spans->list.items[i]);
    ARRAY_RELEASE(spans->list);
}
