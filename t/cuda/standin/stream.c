/* Streams, events and the schedule. Work runs when the host needs its result, and now and then
 * before. Only a wait makes one stream run ahead of another, so a missing wait shows. */
#include "standin.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>

enum { MAX_PENDING = 4096, MAX_STREAMS = 8192, MAX_HARDWARE_QUEUES = 32 };

struct CUevent_st {
    struct object object;
    bool is_timed, sleeps;
    struct point point; /* its stream is null until it is recorded */
    uint64_t records;
    double milliseconds;
};

static CUstream streams[MAX_STREAMS];
static uint32_t stream_count;
static bool has_signalling_thread;

static bool is_reached(struct point point)
{
    return !point.stream || point.stream->finished >= point.commands;
}

/* Runs a piece of the first command, or of what it waits for. False if nothing could run. */
static bool advance(CUstream stream, bool follows_waits)
{
    while (stream->first && !is_reached(stream->first->after) && follows_waits)
        stream = stream->first->after.stream;
    struct command *command = stream->first;
    if (!command || !is_reached(command->after) || standin.sticky)
        return false;
    enum progress progress = command->run ? command->run(command) : FINISHED;
    if (progress == FINISHED) {
        stream->first = command->next;
        stream->finished++;
        free(command);
    }
    return progress != BLOCKED;
}

static void perhaps_advance_any(uint32_t one_in)
{
    if (standin_random(one_in) == 0)
        advance(streams[standin_random(stream_count)], false);
}

static CUresult reach(struct point point)
{
    while (!standin.sticky && !is_reached(point)) {
        perhaps_advance_any(4);
        if (is_reached(point) || advance(point.stream, true))
            continue;
        /* Only another thread can open a gate. */
        standin_yield();
    }
    return standin.sticky;
}

static struct point append(CUstream stream, struct command *command)
{
    /* A full stream blocks its caller. Other threads' calls go on meanwhile. */
    if (standin.stream_depth && stream->queued >= standin.stream_depth)
        reach((struct point){stream, stream->queued - standin.stream_depth + 1});
    if (stream->first)
        stream->last->next = command;
    else
        stream->first = command;
    stream->last = command;
    struct point end = {stream, ++stream->queued};
    perhaps_advance_any(8);
    while (stream->queued - stream->finished > MAX_PENDING && advance(stream, true))
        continue;
    return end;
}

static void append_wait(CUstream stream, struct point point)
{
    struct command *wait = standin_alloc(sizeof *wait);
    wait->after = point;
    append(stream, wait);
}

struct point standin_enqueue(CUstream stream, struct command *command)
{
    CUstream legacy = stream->object.context->legacy;
    if (legacy && stream->is_blocking)
        append_wait(stream, (struct point){legacy, legacy->queued});
    for (uint32_t i = 0; stream == legacy && i < stream_count; i++)
        if (streams[i]->is_blocking && streams[i]->object.context == stream->object.context)
            append_wait(stream, (struct point){streams[i], streams[i]->queued});
    struct point *shared = command->is_for_host ? NULL : stream->last_wait;
    bool waits = command->after.stream;
    if (shared && shared->stream != stream && !is_reached(*shared))
        append_wait(stream, *shared);
    struct point end = append(stream, command);
    if (shared && waits)
        *shared = end;
    return end;
}

void standin_hurry(CUstream stream)
{
    while (advance(stream, false))
        continue;
}

CUresult standin_drain(CUstream stream)
{
    return reach((struct point){stream, stream->queued});
}

void standin_note_gate(struct point gate)
{
    gate.stream->last_gate = gate.commands;
    if (gate.stream->last_wait)
        *gate.stream->last_wait = gate;
}

static void *run_to_signals(void *unused)
{
    standin_lock();
    for (bool is_pending = true; is_pending && !standin.sticky;) {
        bool has_moved = is_pending = false;
        for (uint32_t i = 0; i < stream_count; i++) {
            while (streams[i]->finished < streams[i]->last_signal && advance(streams[i], true))
                has_moved = true;
            is_pending |= streams[i]->finished < streams[i]->last_signal;
        }
        if (is_pending && !has_moved)
            standin_yield();
    }
    has_signalling_thread = false;
    standin_unlock();
    return unused;
}

void standin_note_signal(struct point signal)
{
    pthread_t thread;
    signal.stream->last_signal = signal.commands;
    if (has_signalling_thread)
        return;
    if (pthread_create(&thread, NULL, run_to_signals, NULL) != 0)
        abort();
    pthread_detach(thread);
    has_signalling_thread = true;
}

void standin_pass_gates(void)
{
    CUcontext context = standin_context();
    context->is_held = standin.locks_context;
    for (uint32_t i = 0; i < stream_count; i++)
        reach((struct point){streams[i], streams[i]->last_gate});
    context->is_held = false;
}

/* A destroyed stream gives up its place in the schedule once it has run dry. */
static CUstream new_stream(void)
{
    uint32_t place = 0;
    while (place < stream_count && (streams[place]->object.kind != DEAD || streams[place]->first))
        place++;
    if (place == MAX_STREAMS)
        return NULL;
    stream_count += place == stream_count;
    streams[place] = standin_new(STREAM, sizeof **streams);
    static struct point last_waits[MAX_DEVICES][MAX_HARDWARE_QUEUES];
    static uint64_t made[MAX_DEVICES];
    CUdevice device = standin_context()->device;
    if (standin.hardware_queues)
        streams[place]->last_wait =
            &last_waits[device][made[device]++ % standin.hardware_queues % MAX_HARDWARE_QUEUES];
    return streams[place];
}

static bool is_default(CUstream name)
{
    return !name || name == CU_STREAM_LEGACY;
}

CUstream standin_stream(CUstream name)
{
    if (!is_default(name))
        return name == CU_STREAM_PER_THREAD ? NULL : name;
    CUcontext context = standin_context();
    if (!context->legacy)
        context->legacy = new_stream();
    return context->legacy;
}

CUresult cuStreamCreateWithPriority(CUstream *phStream, unsigned flags, int priority)
{
    (void)priority;
    ENTER(NEED_CONTEXT);
    REQUIRE(flags <= CU_STREAM_NON_BLOCKING, INVALID_VALUE, "bad flags");
    *phStream = new_stream();
    if (!*phStream)
        return CUDA_ERROR_OUT_OF_MEMORY;
    (*phStream)->is_blocking = flags == CU_STREAM_DEFAULT;
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream hStream)
{
    ENTER(NEED_CONTEXT);
    REQUIRE(!is_default(hStream), INVALID_HANDLE, "that is the default stream");
    REQUIRE_STREAM(hStream);
    hStream->object.kind = DEAD;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream hStream, CUcontext *pctx)
{
    ENTER(NEED_INIT);
    REQUIRE(standin_context() || !is_default(hStream), INVALID_CONTEXT, "no context is current");
    hStream = standin_stream(hStream);
    REQUIRE_LIVE_IN_ANY_CONTEXT(hStream, STREAM);
    *pctx = hStream->object.context;
    return CUDA_SUCCESS;
}

static CUresult query(struct point point)
{
    if (is_reached(point))
        return CUDA_SUCCESS;
    for (uint32_t steps = standin_random(4); steps && !is_reached(point); steps--)
        advance(point.stream, true);
    return CUDA_ERROR_NOT_READY;
}

CUresult cuStreamQuery(CUstream hStream)
{
    ENTER(NEED_CONTEXT);
    REQUIRE_STREAM(hStream);
    return query((struct point){hStream, hStream->queued});
}

static void count_spinning(struct point point)
{
    standin.tallies[TALLY_SPINNING_WAITS] +=
        !is_reached(point) && point.stream->finished < point.stream->last_gate;
}

CUresult cuStreamSynchronize(CUstream hStream)
{
    ENTER(NEED_CONTEXT);
    REQUIRE_STREAM(hStream);
    count_spinning((struct point){hStream, hStream->queued});
    return standin_drain(hStream);
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned Flags)
{
    ENTER(NEED_CONTEXT);
    REQUIRE_STREAM(hStream);
    REQUIRE_LIVE_IN_ANY_CONTEXT(hEvent, EVENT);
    REQUIRE(Flags == CU_EVENT_WAIT_DEFAULT, INVALID_VALUE, "the flags are for stream capture");
    struct command *wait = standin_alloc(sizeof *wait);
    if (!standin.drops_waits)
        wait->after = hEvent->point;
    standin.tallies[TALLY_RECORDS_AND_WAITS]++;
    standin_enqueue(hStream, wait);
    return CUDA_SUCCESS;
}

struct host_call {
    struct command command;
    CUhostFn function;
    void *argument;
};

static enum progress run_host_call(struct command *command)
{
    struct host_call *call = (struct host_call *)command;
    call->function(call->argument);
    return FINISHED;
}

CUresult cuLaunchHostFunc(CUstream hStream, CUhostFn fn, void *userData)
{
    ENTER(NEED_CONTEXT);
    REQUIRE_STREAM(hStream);
    struct host_call *call = standin_alloc(sizeof *call);
    *call = (struct host_call){{.run = run_host_call}, fn, userData};
    standin_enqueue(hStream, &call->command);
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *phEvent, unsigned Flags)
{
    ENTER(NEED_CONTEXT);
    REQUIRE(Flags <= (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING), INVALID_VALUE,
            "bad flags");
    *phEvent = standin_new(EVENT, sizeof **phEvent);
    (*phEvent)->is_timed = !(Flags & CU_EVENT_DISABLE_TIMING);
    (*phEvent)->sleeps = Flags & CU_EVENT_BLOCKING_SYNC;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent hEvent)
{
    ENTER(NEED_CONTEXT);
    REQUIRE_LIVE(hEvent, EVENT);
    hEvent->object.kind = DEAD;
    return CUDA_SUCCESS;
}

struct record {
    struct command command;
    CUevent event;
    uint64_t number;
};

static enum progress run_record(struct command *command)
{
    struct record *record = (struct record *)command;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    if (record->number == record->event->records)
        record->event->milliseconds =
            standin.skipped_ms + (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
    return FINISHED;
}

/* A record is a command, so even on an idle stream the event is not ready at once. */
CUresult cuEventRecord(CUevent hEvent, CUstream hStream)
{
    ENTER(NEED_CONTEXT);
    REQUIRE_LIVE(hEvent, EVENT);
    REQUIRE_STREAM(hStream);
    struct record *record = standin_alloc(sizeof *record);
    *record = (struct record){{.run = run_record}, hEvent, ++hEvent->records};
    standin.tallies[TALLY_RECORDS_AND_WAITS]++;
    hEvent->point = standin_enqueue(hStream, &record->command);
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent hEvent)
{
    ENTER(NEED_CONTEXT);
    REQUIRE_LIVE_IN_ANY_CONTEXT(hEvent, EVENT);
    return query(hEvent->point);
}

CUresult cuEventSynchronize(CUevent hEvent)
{
    ENTER(NEED_CONTEXT);
    REQUIRE_LIVE_IN_ANY_CONTEXT(hEvent, EVENT);
    if (!hEvent->sleeps)
        count_spinning(hEvent->point);
    return reach(hEvent->point);
}

CUresult cuEventElapsedTime(float *pMilliseconds, CUevent hStart, CUevent hEnd)
{
    ENTER(NEED_CONTEXT);
    REQUIRE_LIVE(hStart, EVENT);
    REQUIRE_LIVE(hEnd, EVENT);
    REQUIRE(hStart->is_timed && hEnd->is_timed, INVALID_HANDLE, "an event has no timing");
    REQUIRE(hStart->records && hEnd->records, INVALID_HANDLE, "an event has not been recorded");
    if (!is_reached(hStart->point) || !is_reached(hEnd->point))
        return CUDA_ERROR_NOT_READY;
    *pMilliseconds = (float)(hEnd->milliseconds - hStart->milliseconds);
    return CUDA_SUCCESS;
}
