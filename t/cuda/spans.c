/* Running a random plan by its spans keeps every order that running it step by step gives.
 * The model is plain: each stream, event and launch has the set of all that comes before it. */
#include "plan/spans.h"
#include "support/tap.h"

#include <stdlib.h>

enum { STREAMS = 4, EVENTS = 3, STEPS = 40, PLANS = 20000 };

/* A bit for each step, and for the outside work that each stream and event starts with. */
struct model {
    uint64_t streams[STREAMS], events[EVENTS], launches[STEPS];
};

static struct model new_model(void)
{
    struct model model = {0};
    for (int i = 0; i < STREAMS; i++)
        model.streams[i] = UINT64_C(1) << (STEPS + i);
    for (int i = 0; i < EVENTS; i++)
        model.events[i] = UINT64_C(1) << (STEPS + STREAMS + i);
    return model;
}

static void run_steps(struct model *model, const struct plan *plan, uint32_t first, uint32_t end)
{
    for (uint32_t i = first; i < end; i++) {
        const struct plan_step *step = &plan->steps.items[i];
        uint64_t *stream = &model->streams[step->stream];
        if (step->kind == STEP_RECORD)
            model->events[step->subject] = *stream;
        else if (step->kind == STEP_WAIT_EVENT)
            *stream |= model->events[step->subject];
        else if (step->kind == STEP_WAIT_STREAM)
            *stream |= model->streams[step->subject];
        else
            model->launches[i] = *stream |= UINT64_C(1) << i;
    }
}

/* Gives the span's launches. */
static uint64_t run_span(struct model *model, const struct plan *plan, const struct span *span)
{
    uint64_t *home = &model->streams[span->home], inside = 0;
    for (uint32_t i = 0; i < span->entry_steps.count; i++)
        run_steps(model, plan, span->entry_steps.items[i], span->entry_steps.items[i] + 1);
    for (uint32_t i = 0; i < span->other_streams.count; i++)
        *home |= model->streams[span->other_streams.items[i]];
    for (uint32_t i = 0; i < span->nodes.count; i++) {
        const struct span_node *node = &span->nodes.items[i];
        model->launches[node->step] = *home | UINT64_C(1) << node->step;
        for (uint32_t k = 0; k < node->edge_count; k++)
            model->launches[node->step] |=
                model->launches[span->nodes.items[span->edges.items[node->first_edge + k]].step];
        inside |= UINT64_C(1) << node->step;
    }
    *home |= inside;
    for (uint32_t i = 0; i < span->other_streams.count; i++)
        model->streams[span->other_streams.items[i]] |= *home;
    for (uint32_t i = 0; i < span->events.count; i++)
        model->events[span->events.items[i]] = *home;
    return inside;
}

static bool includes(const uint64_t *more, const uint64_t *less, int count)
{
    for (int i = 0; i < count; i++)
        if (less[i] & ~more[i])
            return false;
    return true;
}

struct verdict {
    int spans, wide_spans, orders_lost, wrong_edges;
};

static void judge(const struct plan *plan, const struct span_list *spans, struct verdict *verdict)
{
    struct model wanted = new_model(), got = wanted;
    uint32_t done = 0;
    run_steps(&wanted, plan, 0, STEPS);
    for (uint32_t i = 0; i < spans->list.count; i++) {
        const struct span *span = &spans->list.items[i];
        run_steps(&got, plan, done, span->first_step);
        uint64_t inside = run_span(&got, plan, span);
        for (uint32_t k = 0; k < span->nodes.count; k++) {
            uint32_t step = span->nodes.items[k].step;
            verdict->wrong_edges += ((got.launches[step] ^ wanted.launches[step]) & inside) != 0;
        }
        done = span->end_step;
        verdict->spans++;
        verdict->wide_spans += span->other_streams.count > 0;
    }
    run_steps(&got, plan, done, STEPS);
    verdict->orders_lost += !includes(got.streams, wanted.streams, STREAMS) ||
                            !includes(got.events, wanted.events, EVENTS) ||
                            !includes(got.launches, wanted.launches, STEPS);
}

static uint32_t draw(uint32_t below)
{
    static unsigned short state[3] = {1, 2, 3};
    return (uint32_t)nrand48(state) / 16 % below;
}

static struct plan_step random_step(uint32_t streams)
{
    static const enum step_kind kinds[] = {STEP_LAUNCH, STEP_LAUNCH, STEP_RECORD, STEP_WAIT_EVENT,
                                           STEP_WAIT_STREAM};
    struct plan_step step = {.kind = draw(30) ? kinds[draw(COUNT_OF(kinds))] : STEP_UPLOAD};
    step.stream = draw(streams);
    step.subject = draw(step.kind == STEP_WAIT_STREAM ? streams : EVENTS);
    return step;
}

int main(void)
{
    struct verdict verdict = {0};
    bool ok = true;
    for (int i = 0; ok && i < PLANS; i++) {
        struct plan_step steps[STEPS];
        struct plan plan = {.steps = {steps, STEPS, STEPS}};
        uint32_t streams = 1 + draw(STREAMS);
        for (int k = 0; k < STEPS; k++) {
            steps[k] = random_step(streams);
            plan.launches.count += steps[k].kind == STEP_LAUNCH;
        }
        struct span_list spans = {0};
        ok = ot_find_spans(&plan, &spans);
        judge(&plan, &spans, &verdict);
        ot_spans_release(&spans);
    }
    tap_ok(ok && verdict.wide_spans > PLANS / 10, "%d spans are found, %d with several streams",
           verdict.spans, verdict.wide_spans);
    tap_equal(verdict.orders_lost, 0, "no launch, stream or event loses an order");
    tap_equal(verdict.wrong_edges, 0, "a graph orders exactly the launches that the steps order");
    return tap_done();
}
