/* usage: shuffle SEED RACES. Enqueues random commands, and keeps their order in a plain table of
 * its own. It leaves out each command that would race, until RACES of them have been let in. */
#include "rig.h"

#include "support/random.h"

#include <stdlib.h>

enum { COMMANDS = 600, QUEUES = 4, FIRST_LOOSE_QUEUE = 2, SPAN = 64 };
enum kind { FILL, READ, MARKER, BARRIER };

struct command {
    enum kind kind;
    int queue;
    size_t start, bytes;
    cl_event event;
    bool follows[COMMANDS];
};

static struct command commands[COMMANDS];
static int count;
static bool is_seen[COMMANDS];
static cl_command_queue queues[QUEUES];
static uint64_t state;

static int below(int limit)
{
    return (int)random_between(&state, 0, limit - 1);
}

static void come_after(bool *follows, int earlier)
{
    follows[earlier] = true;
    for (int i = 0; i < earlier; i++)
        follows[i] |= commands[earlier].follows[i];
}

static bool races(const struct command *next)
{
    for (int i = 0; i < count; i++) {
        const struct command *old = &commands[i];
        if (next->kind <= READ && old->kind <= READ && (next->kind == FILL || old->kind == FILL) &&
            !next->follows[i] && !is_seen[i] && old->start < next->start + next->bytes &&
            next->start < old->start + old->bytes)
            return true;
    }
    return false;
}

static void enqueue(struct command *next, cl_uint wait_count, const cl_event *waits)
{
    static char targets[COMMANDS][SPAN];
    cl_command_queue queue = queues[next->queue];
    cl_event *event = &next->event;
    if (next->kind == FILL)
        MUST(clEnqueueFillBuffer(queue, buffer, "x", 1, next->start, next->bytes, wait_count, waits,
                                 event));
    else if (next->kind == READ)
        MUST(clEnqueueReadBuffer(queue, buffer, CL_FALSE, next->start, next->bytes, targets[count],
                                 wait_count, waits, event));
    else if (next->kind == MARKER)
        MUST(clEnqueueMarkerWithWaitList(queue, wait_count, waits, event));
    else
        MUST(clEnqueueBarrierWithWaitList(queue, wait_count, waits, event));
    MUST(clFlush(queue));
    count++;
}

static int recent(void)
{
    return count - 1 - below(count < 12 ? count : 12);
}

/* Gives whether it let a race in. */
static bool try_command(bool may_race)
{
    struct command *next = &commands[count];
    *next = (struct command){.kind = (enum kind)(below(8) ? below(2) : MARKER + below(2))};
    next->queue = below(QUEUES);
    next->start = (size_t)below(4 * SPAN);
    next->bytes = 1 + (size_t)below(SPAN);
    cl_event waits[2];
    cl_uint wait_count = count ? (cl_uint)below(3) : 0;
    for (cl_uint i = 0; i < wait_count; i++) {
        int awaited = recent();
        waits[i] = commands[awaited].event;
        come_after(next->follows, awaited);
    }
    bool follows_all = next->queue < FIRST_LOOSE_QUEUE || (next->kind >= MARKER && !wait_count);
    for (int i = 0; i < count; i++)
        if (commands[i].queue == next->queue && (follows_all || commands[i].kind == BARRIER))
            come_after(next->follows, i);
    bool is_race = races(next);
    if (may_race || !is_race)
        enqueue(next, wait_count, wait_count ? waits : NULL);
    return is_race && may_race;
}

static void finish(int queue)
{
    MUST(clFinish(queues[queue]));
    for (int i = 0; i < count; i++)
        if (commands[i].queue == queue)
            come_after(is_seen, i);
}

int main(int word_count, char **words)
{
    if (word_count != 3)
        return 9;
    state = strtoull(words[1], NULL, 10);
    long races_left = strtol(words[2], NULL, 10);
    open_rig();
    for (int i = 0; i < QUEUES; i++)
        queues[i] = new_queue(i < FIRST_LOOSE_QUEUE ? 0 : CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    while (count < COMMANDS) {
        int choice = count ? below(60) : 2;
        if (choice == 0) {
            finish(below(QUEUES));
        } else if (choice == 1) {
            int awaited = recent();
            MUST(clWaitForEvents(1, &commands[awaited].event));
            come_after(is_seen, awaited);
        } else {
            races_left -= try_command(races_left > 0 && count > COMMANDS / 2);
        }
    }
    for (int i = 0; i < QUEUES; i++)
        finish(i);
    return 0;
}
