/* The layer's picture of the program: queues, their commands, and what those touch.
 *
 * A command is admitted, which gives it a clock and checks its accesses, once it no longer depends
 * on a user event that is not set. It then comes after all that the host has seen finish.
 * Everything here needs the lock. */
#ifndef OT_LAYER_COMMAND_H
#define OT_LAYER_COMMAND_H

#include "handles.h"
#include "order/history.h"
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

/* Why an access is not certain. */
enum assumption {
    ASSUMES_NOTHING,
    ASSUMES_BYTES,     /* a kernel touches all of its argument */
    ASSUMES_WRITE,     /* and writes one that is not const */
    ASSUMES_UNTOLD,    /* and writes one whose qualifiers the driver does not tell */
    ASSUMES_LAYOUT,    /* a command touches all of an image */
    ASSUMES_HOST_READ, /* the host reads a mapping until it is unmapped */
    ASSUMES_NO_ORDER,  /* nothing unseen orders it */
    ASSUMES_FOLDED,    /* old accesses were folded together */
};

/* Each race is taken as mended once it is found, so one missing wait gives one finding. Certain
 * accesses have an order of their own, or the mend of a possible race could hide a real one. */
enum view {
    VIEW_CERTAIN, /* the program's order, and the mends between certain accesses */
    VIEW_ALL,     /* the program's order, and the mends between all accesses */
    VIEW_PLAIN,   /* the program's order alone */
    VIEW_COUNT,
    MENDED_VIEWS = VIEW_PLAIN
};

/* A buffer with its sub-buffers, an image, an SVM allocation, or all of the host's memory. */
struct storage {
    size_t references;
    char name[24];
    int64_t bytes;
    call_site site;
    struct history *histories[MENDED_VIEWS];
    struct vclock last_uses;
    bool is_recorded;
};

struct use {
    struct storage *storage;
    struct region region;
    enum assumption assumption;
    uint16_t argument; /* see ot_kernel_argument; 0 for none */
    bool writes;
};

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
    bool is_visited;
    uint32_t lane, timeline_lane;
    uint64_t enqueued, flushed; /* counts of commands */
    struct command *fence;      /* what every new command follows */
    command_list loose;         /* the others that a clFinish would wait for */
    ARRAY(struct crossing) crossings;
};

/* A user event is a command with no queue. */
struct command {
    size_t references;
    struct queue *queue;
    call_site site;
    const char *kernel;
    uint64_t position;         /* in its queue, from 1 */
    uint64_t first_tick, tick; /* ticks count over all lanes, and each access has its own */
    cl_event event;            /* these are for kept_events.c */
    struct command *prev, *next;
    uint32_t event_users;
    bool has_ended;
    enum call call;
    uint32_t lane;
    timeline_mark mark;
    bool is_admitted;
    bool is_cancelled; /* a user event before it failed, so it never runs */
    bool has_event;    /* the program asked for one */
    bool is_recorded;  /* the recording has an event for its end */
    /* A command that is used again keeps the memory of the arrays from here on. */
    command_list waits; /* these two are emptied when it is admitted */
    ARRAY(struct use) uses;
    struct vclock clocks[VIEW_COUNT];
    struct vclock repaired; /* what --repair has made it wait for */
};

enum { NO_LANE = UINT32_MAX };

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
extern struct vclock ot_seen[VIEW_COUNT]; /* by the host, to have finished */
void ot_order_submit(struct command *command);
void ot_order_set_user_event(struct command *event, bool has_failed);
void ot_order_see_finish(struct command *command);
void ot_order_see_start(struct command *command);
void ot_order_see_context_end(cl_context context);
/* Adds what the queue holds now. */
void ot_order_list_queue(const struct queue *queue, command_list *list);
void ot_order_close_queue(struct queue *queue);
/* What would come before the command, as far as that is known before it is submitted. */
void ot_order_foresee(const struct command *command, struct vclock *clock);
struct command *ot_order_last_of_lane(uint32_t lane);

static inline bool command_was_seen(const struct command *command)
{
    return command->is_admitted && command->tick <= vclock_get(&ot_seen[VIEW_PLAIN], command->lane);
}

static inline bool command_follows(const struct command *command, const struct command *other)
{
    return other->tick <= vclock_get(&command->clocks[VIEW_PLAIN], other->lane);
}

/* In kept_events.c. These two may add to `ending`, for ot_let_go_when_ended. */
void ot_keep_event(struct command *command, cl_event event, command_list *ending);
void ot_watch_context(cl_context context, command_list *ending);
void ot_forget_context(cl_context context);
/* Without the lock. Takes the list. */
void ot_let_go_when_ended(command_list *ending);
/* The event stays valid, with or without the lock, until it is returned. Null if it has gone. */
cl_event ot_borrow_event(struct command *command);
void ot_return_event(struct command *command);

/* In conflicts.c. */
void ot_check_uses(struct command *command);
/* Lists commands that, once waited for, leave this one no rival, and borrows their events. */
void ot_list_rivals(struct command *command, command_list *rivals);

/* In moments.c. What came before an access is needed long after it, to mend a race with it. */
void ot_note_moment(enum view view, uint32_t lane, const struct vclock *clock);
bool ot_follow_moment(enum view view, uint32_t lane, uint64_t tick, struct vclock *clock);

/* In flushes.c. */
void ot_note_crossings(const struct command *command);
/* The host is about to wait for the queue's commands up to a position. */
void ot_check_crossings(struct queue *queue, uint64_t position);
void ot_forget_crossings(struct queue *queue);

/* In findings.c. */
struct conflict {
    struct party earlier, later;
    const struct storage *storage;
    const struct region *earlier_region, *later_region;
    uint64_t serial; /* of the later command, which counts only once in a finding */
    bool is_repaired;
};

void ot_report_conflict(const struct conflict *conflict);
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
/* `previous` was the last of the command's lane, and may be null. */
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
