/* The layer's picture of the program: queues, their commands, and what those touch.
 *
 * A command is admitted, which gives it a clock and checks its accesses, once it no longer depends
 * on a user event that is not set. It then comes after all that the host has seen finish.
 * Everything here needs the lock. */
#ifndef OT_LAYER_COMMAND_H
#define OT_LAYER_COMMAND_H

#include "handles.h"
#include "order/history.h"
#include "order/shared_clock.h"
#include "timeline/timeline.h"

/* NAME, the function after "clEnqueue", its category in a timeline. */
#define CALLS(X)                                    \
    X(READ_BUFFER, "ReadBuffer", "copy")            \
    X(WRITE_BUFFER, "WriteBuffer", "copy")          \
    X(COPY_BUFFER, "CopyBuffer", "copy")            \
    X(FILL_BUFFER, "FillBuffer", "fill")            \
    X(READ_RECT, "ReadBufferRect", "copy")          \
    X(WRITE_RECT, "WriteBufferRect", "copy")        \
    X(COPY_RECT, "CopyBufferRect", "copy")          \
    X(MAP_BUFFER, "MapBuffer", "map")               \
    X(UNMAP, "UnmapMemObject", "map")               \
    X(MIGRATE, "MigrateMemObjects", "copy")         \
    X(READ_IMAGE, "ReadImage", "copy")              \
    X(WRITE_IMAGE, "WriteImage", "copy")            \
    X(COPY_IMAGE, "CopyImage", "copy")              \
    X(FILL_IMAGE, "FillImage", "fill")              \
    X(IMAGE_TO_BUFFER, "CopyImageToBuffer", "copy") \
    X(BUFFER_TO_IMAGE, "CopyBufferToImage", "copy") \
    X(MAP_IMAGE, "MapImage", "map")                 \
    X(SVM_COPY, "SVMMemcpy", "copy")                \
    X(SVM_FILL, "SVMMemFill", "fill")               \
    X(SVM_MAP, "SVMMap", "map")                     \
    X(SVM_UNMAP, "SVMUnmap", "map")                 \
    X(SVM_FREE, "SVMFree", "map")                   \
    X(SVM_MIGRATE, "SVMMigrateMem", "copy")         \
    X(KERNEL, "NDRangeKernel", "kernel")            \
    X(TASK, "Task", "kernel")                       \
    X(NATIVE_KERNEL, "NativeKernel", "kernel")      \
    X(ACQUIRE_GL, "AcquireGLObjects", "map")        \
    X(RELEASE_GL, "ReleaseGLObjects", "map")        \
    X(ACQUIRE_EGL, "AcquireEGLObjectsKHR", "map")   \
    X(RELEASE_EGL, "ReleaseEGLObjectsKHR", "map")   \
    X(MARKER, "MarkerWithWaitList", "marker")       \
    X(OLD_MARKER, "Marker", "marker")               \
    X(BARRIER, "BarrierWithWaitList", "marker")     \
    X(OLD_BARRIER, "Barrier", "marker")             \
    X(WAIT_FOR_EVENTS, "WaitForEvents", "marker")

enum call {
    CALL_HOST, /* no command, but what the host itself does */
#define X(name, function, category) CALL_##name,
    CALLS(X)
#undef X
};

struct call_info {
    const char *function, *category;
};

extern const struct call_info ot_calls[];

/* Markers and barriers: they only order others. */
static inline bool call_is_marker(enum call call)
{
    return call >= CALL_MARKER;
}

static inline bool call_is_map(enum call call)
{
    return call == CALL_MAP_BUFFER || call == CALL_MAP_IMAGE || call == CALL_SVM_MAP;
}

/* Why an access is not certain. */
enum assumption {
    ASSUMES_NOTHING,
    ASSUMES_TURN,      /* certain too, but observed in a launch whose atomics may have chosen it */
    ASSUMES_ATOMIC,    /* certain too, but two such accesses do not conflict */
    ASSUMES_OBSERVED,  /* around an observed launch's bytes; it only marks a storage as contended */
    ASSUMES_BYTES,     /* a kernel touches all of its argument */
    ASSUMES_WRITE,     /* and writes one that is not const */
    ASSUMES_UNTOLD,    /* and writes one whose qualifiers the driver does not tell */
    ASSUMES_SAME_TURN, /* the atomics that two launches share do not keep them apart */
    ASSUMES_LAYOUT,    /* a command touches all of an image */
    ASSUMES_HOST_READ, /* the host reads a mapping until it is unmapped */
    ASSUMES_NO_ORDER,  /* nothing unseen orders it */
    ASSUMES_FOLDED,    /* old accesses were folded together */
};

static inline bool is_certain(enum assumption assumption)
{
    return assumption <= ASSUMES_ATOMIC;
}

/* After it reports a race, the layer goes on as if the missing wait were there, so that one missing
 * wait gives one finding. A race that is only possible, or suppressed, adds no such order. */
enum view {
    VIEW_PLAIN, /* the program's own order */
    VIEW_FIXED, /* with those waits */
    VIEW_COUNT
};

/* A buffer with its sub-buffers, an image, an SVM allocation, or all of the host's memory. */
struct storage {
    size_t references;
    char name[24];
    int64_t bytes;
    call_site site;
    /* With CL_MEM_USE_HOST_PTR its bytes are those of another storage, which keeps their past. */
    struct storage *home;
    int64_t home_offset;
    uintptr_t address; /* where the host may touch it without a map, or 0 */
    ARRAY(struct ledger) ledgers;
    ARRAY(struct open_mapping) open_mappings;
    struct shared_clock last_uses;
    bool is_recorded;
    bool is_contended; /* an access that is not certain has met an unordered one */
    bool was_written;  /* by a command, through a memory object */
};

struct use {
    struct storage *storage;
    struct region region;
    uintptr_t address; /* of the region's first byte, if the host can touch it; otherwise 0 */
    enum assumption assumption;
    uint16_t argument; /* see ot_kernel_argument; 0 for none */
    bool writes;
    bool is_by_pointer; /* it is the host's side of a transfer */
};

static inline struct storage *home_of(struct storage *storage)
{
    return storage->home ? storage->home : storage;
}

/* The use's bytes in its storage's home. Copies the region only if it has to be moved. */
static inline const struct region *region_at_home(const struct use *use, struct region *moved)
{
    if (!use->storage->home)
        return &use->region;
    *moved = use->region;
    moved->offset += use->storage->home_offset;
    return moved;
}

/* One side of a finding. */
struct party {
    call_site site;
    enum call call;
    uint32_t queue;
    uint16_t argument;
    enum assumption assumption;
    bool writes;
};

typedef ARRAY(struct command *) command_list;

struct queue {
    size_t references;
    uint32_t number;
    cl_context context;
    bool is_in_order;
    bool hides_profiling; /* the layer asked for it, and the program did not */
    bool is_released;
    uint32_t chain, track;
    uint64_t enqueued, flushed; /* counts of commands */
    struct command *fence;      /* what every new command follows */
    command_list loose;         /* the others that a clFinish would wait for */
    uint32_t loose_kept;        /* its count when it was last weeded */
};

/* A user event is a command with no queue. */
struct command {
    size_t references;
    struct queue *queue;
    call_site site;
    const char *kernel;
    uint64_t position;                      /* in its queue, from 1 */
    uint64_t tick;                          /* ticks count over all chains */
    struct shared_clock before[VIEW_COUNT]; /* what it follows; its own chain may be out of date */
    struct shared_clock repaired;           /* what --repair has made it wait for */
    struct crossing *crossings;             /* see flushes.c */
    struct watch *watches, *target;         /* see host_memory.c */
    uint32_t unready;                       /* how many of its waits are not admitted */
    uint32_t polls;
    uint32_t mapping; /* the number of the one that it makes or ends */
    cl_event event;   /* these are for kept_events.c */
    struct command *prev, *next;
    uint32_t event_users;
    bool has_ended;
    enum call call;
    uint32_t chain;
    timeline_mark mark;
    bool is_admitted;
    bool is_cancelled; /* a user event before it failed, so it never runs */
    bool has_event;    /* the program asked for one */
    bool was_seen_to_start;
    bool has_follower; /* a later command of its queue waits for it */
    bool is_recorded;  /* the recording has an event for its end */
    /* A command that is used again keeps the memory of these, which its admission empties. */
    command_list waits, held; /* what it follows, and what follows it */
    ARRAY(struct use) uses;
};

static inline struct party party_of(const struct command *command, const struct use *use)
{
    struct party party = {
        .site = command->site, .call = command->call, .queue = command->queue->number};
    if (use) {
        party.argument = use->argument;
        party.assumption = use->assumption;
        party.writes = use->writes;
    }
    return party;
}

enum { NO_CHAIN = UINT32_MAX };

/* In command.c. */
struct command *ot_command_new(void);
struct command *ot_command_hold(struct command *command);
void ot_command_drop(struct command *command);
/* The list takes a reference of its own. */
void ot_commands_add(command_list *list, struct command *command);
void ot_commands_clear(command_list *list);
void ot_command_forget_inputs(struct command *command);
void ot_queue_drop(struct queue *queue);
void ot_storage_drop(struct storage *storage);

/* In order.c. */
extern struct shared_clock ot_seen[VIEW_COUNT]; /* by the host, to have finished */
void ot_order_submit(struct command *command);
struct command *ot_order_new_user_event(void);
/* Lists the commands that will now never run. */
void ot_order_set_user_event(struct command *event, bool has_failed, command_list *cancelled);
bool ot_has_unset_user_event(void);
void ot_order_see_finish(struct command *command);
void ot_order_see_start(struct command *command);
void ot_order_see_context_end(cl_context context);
/* Adds what the queue holds now. */
void ot_order_list_queue(struct queue *queue, command_list *list);
void ot_order_close_queue(struct queue *queue);
/* What would come before the command, as far as that is known before it is submitted. */
void ot_order_foresee(const struct command *command, struct shared_clock *clock);
/* Adds the command, and what it follows in that view, to the clock. */
bool ot_order_follow(struct shared_clock *clock, const struct command *command, enum view view);
struct command *ot_order_last_of_chain(uint32_t chain);

static inline bool command_was_seen(const struct command *command)
{
    return command->is_admitted &&
           command->tick <= ot_shared_clock_get(ot_seen[VIEW_PLAIN], command->chain);
}

/* It may say false if the host has seen the other finish. */
static inline bool command_follows(const struct command *command, const struct command *other)
{
    return other->tick <= (other->chain == command->chain
                               ? command->tick
                               : ot_shared_clock_get(command->before[VIEW_PLAIN], other->chain));
}

/* In queues.c. Whether the process has made two queues, or an out-of-order one. */
bool ot_may_run_out_of_order(void);

/* In kept_events.c. These two may add to `ending`, for ot_let_go_when_ended. */
void ot_keep_event(struct command *command, cl_event event, command_list *ending);
void ot_watch_context(cl_context context, command_list *ending);
void ot_forget_context(cl_context context);
/* The layer has no more use for the event of a command that has ended or will never run. */
void ot_end_kept_event(struct command *command);
/* Without the lock. Takes the list. */
void ot_let_go_when_ended(command_list *ending);
/* The event stays valid, with or without the lock, until it is returned. Null if it has gone. */
cl_event ot_borrow_event(struct command *command);
void ot_return_event(struct command *command);

/* In conflicts.c. */
void ot_check_uses(struct command *command);
/* Lists commands that, once waited for, leave this one no conflict, and borrows their events. */
void ot_list_missing_waits(struct command *command, command_list *missing);
/* The host frees memory that it has no watches on, as it cannot touch it. */
void ot_check_free(struct storage *storage, call_site site);
void ot_release_ledgers(struct storage *storage);

/* In open_mappings.c. A map opens one, an unmap closes it, and any other command must avoid it. */
void ot_check_open_mappings(const struct command *command);
void ot_close_mapping(struct storage *storage, uint32_t number);

/* In moments.c. What came before an access is needed long after it, to order a race behind it. */
void ot_note_moment(const struct command *command);
bool ot_follow_moment(uint32_t chain, uint64_t tick, struct shared_clock *clock);

/* In flushes.c. The first is for the program's own wait list, and the second for all its waits. */
void ot_note_crossings(struct command *command);
void ot_inherit_crossings(struct command *command);
/* The host is about to wait for the command, and has flushed its queue. */
void ot_check_crossings(struct command *command);
/* The host has asked for the command's status. True: it polls a queue that is unflushed. */
bool ot_check_poll(struct command *command, cl_int status);
bool ot_needs_other_flush(struct command *command);
void ot_crossing_drop(struct crossing *crossing);

/* In findings.c. */
enum race_cause {
    CAUSE_NO_WAIT,
    CAUSE_STILL_MAPPED, /* the earlier party is a map */
    CAUSE_HOST_USE,     /* for this and the rest, the later party is the host */
    CAUSE_HOST_FREE,
    CAUSE_HOST_CHANGE, /* these two are found afterwards, so the host has no site */
    CAUSE_HOST_RETURN,
};

struct race {
    enum race_cause cause;
    struct party earlier, later;
    const struct storage *storage;
    struct region earlier_region, later_region;
    uint64_t serial; /* of the later command, which counts only once in a finding */
    bool is_repaired;
};

/* Gives false if the race is only possible, or suppressed. */
bool ot_report_race(const struct race *race);
/* For a poll, the waiting party is the host. */
void ot_report_unflushed(struct party awaited, struct party waiting);

/* In kernels.c. */
struct kernel_argument {
    const char *kernel, *name; /* the name may be empty */
    int index;                 /* -1: a pointer given to clSetKernelExecInfo */
};

/* Null for 0. */
const struct kernel_argument *ot_kernel_argument(uint16_t number);

/* In recording.c. They do nothing unless a recording was asked for. */
void ot_record_open(void);
/* `previous` was the last of the command's chain, and may be null. */
void ot_record_command(const struct command *command, struct command *previous);
void ot_record_finish(struct command *command);
void ot_record_start(const struct command *command);

/* In timing.c. Likewise, for a timeline. */
void ot_timing_add_queue(struct queue *queue);
void ot_timing_add_command(struct command *command);
/* Without the lock. False if the command has not finished. */
bool ot_timing_take(const struct command *command, cl_event event);
/* Without the lock. Takes the times of finished commands, if many have gathered. */
void ot_timing_collect(void);

#endif
