/* A plan: what to launch, copy, record and wait for. It names storages, scalars, streams and events
 * by index, and a run binds those to objects. */
#ifndef OT_PLAN_PLAN_H
#define OT_PLAN_PLAN_H

#include "core/callee.h"
#include "core/dtype.h"
#include "core/geometry.h"
#include "core/grid.h"
#include "core/index_map.h"
#include "core/native.h"
#include "core/place.h"
#include "core/product.h"
#include "core/region.h"
#include "core/text.h"
#include "plan/flow.h"
#include "size/geometry.h"
#include "size/table.h"

#include <stdatomic.h>

enum { KERNEL_NAME_BYTES = 40 };

struct plan_kernel {
    char name[KERNEL_NAME_BYTES]; /* holds a hash of the source */
    char *source;                 /* complete; several can be joined into one program */
    bool is_built_alone;          /* but not a user's, whose names and macros could clash */
};

/* A piece of device memory. Temporaries of one stream take turns in it. */
struct plan_buffer {
    uint32_t storage; /* the one that keeps it after the run; NO_INDEX for scratch memory */
    int64_t bytes;    /* 0 for an external storage */
    uint32_t stream;  /* the first to use it */
    bool is_shared;   /* other streams may use it without coming after the first */
};

struct buffer_use {
    uint32_t buffer, stream;
};

/* A kernel argument that changes between runs. */
struct value_patch {
    uint32_t position;
    bool is_offset;
    uint32_t source;        /* a storage, or a scalar */
    int64_t offset;         /* from the storage's first view */
    optrace_dtype from, to; /* for a scalar */
};

/* The ops in a launch, for people to read. */
struct op_summary {
    uint32_t count;
    int kind_count;
    uint16_t kinds[8]; /* the first distinct ones */
    const char *name;  /* in their place, that of a user's kernel */
};

struct op_summary_text {
    char string[200];
};

void ot_summarise_op(struct op_summary *summary, uint16_t op);
/* "amax, sub, exp, sum, div" */
struct op_summary_text ot_op_summary_text(const struct op_summary *summary);

struct plan_launch {
    uint32_t kernel;
    uint32_t groups, group_size;
    struct grid_axis y, z;
    uint32_t shared_bytes; /* see struct launch */
    ARRAY(uint32_t) buffers;
    ARRAY(unsigned char) values;
    ARRAY(struct value_patch) patches;
    uint32_t indexing_call; /* unless NO_INDEX, the stream's fault buffer follows the others */
    bool is_chain;          /* then its counters follow too */
    struct op_summary ops;
    struct kernel *loaded; /* the runtime's */
};

/* A matrix product that the device's own library computes. */
struct plan_product {
    struct product_shape shape;
    struct product_operand {
        uint32_t buffer, storage;
        int64_t offset; /* in elements, from the storage's first view */
    } operands[PRODUCT_MATRICES];
};

struct plan_argument {
    uint32_t buffer; /* NO_INDEX for a scalar */
    uint32_t source; /* a storage, or a scalar */
    optrace_dtype dtype;
    struct geometry geometry; /* its offset counts from the storage's first view */
};

/* A call of a function of the user's. */
struct plan_call {
    struct callee *callee;
    ARRAY(struct plan_argument) arguments;
};

enum step_kind {
    STEP_LAUNCH,
    STEP_CALL,
    STEP_PRODUCT,
    STEP_SEND, /* to another device, whose receive is the next step but for waits */
    STEP_RECEIVE,
    STEP_UPLOAD,
    STEP_RECORD,
    STEP_WAIT_EVENT,
    STEP_WAIT_STREAM
};

struct plan_step {
    enum step_kind kind;
    uint32_t stream;
    uint32_t subject; /* the launch, call, product, upload, event or other stream */
    uint32_t call;    /* that it comes from */
    /* For a copy. The offset counts elements from the storage's first view. */
    uint32_t buffer, storage;
    int64_t offset, element_bytes, bytes;
};

/* The program's own order and outside accesses, taken before optimisation. A run replays them for
 * the race checker, at a cost per distinct view and stream, not per op. */
enum outline_kind {
    OUTLINE_TICK,
    OUTLINE_ACCESS,
    OUTLINE_RECORD,
    OUTLINE_WAIT_EVENT,
    OUTLINE_WAIT_STREAM
};

struct outline_entry {
    enum outline_kind kind;
    uint32_t stream;
    uint32_t subject; /* the access, event or other stream */
};

/* All that one segment does to one view. Calls are NO_INDEX where there is none. */
struct outline_access {
    uint32_t storage;
    uint32_t first_call, first_write, last_call, last_write;
    optrace_race_policy policy;
    uint32_t uses;                   /* a bit for each memory_use */
    uint32_t first_use[MEMORY_USES]; /* a call, for each of those */
    int64_t element_bytes;
    struct region region; /* its offset counts from the storage's first view */
};

struct race_side {
    uint32_t call, stream;
    bool writes;
};

/* A race between two of the plan's own calls. */
struct plan_race {
    struct race_side earlier, later;
    uint32_t storage;
    int64_t element_bytes;
    struct shared_bytes shared; /* counted from the storage's first view */
    optrace_race_policy policy;
};

/* The arrays that hold sizes. The last three belong to a launch or a call. */
enum plan_part {
    PART_BUFFERS,
    PART_LAUNCHES,
    PART_PRODUCTS,
    PART_STEPS,
    PART_ACCESSES,
    PART_FLOW_VIEWS,
    PART_VALUES,
    PART_PATCHES,
    PART_ARGUMENTS
};

/* An integer or a region that is an expression; see instance.h. */
struct plan_field {
    enum plan_part part;
    uint32_t owner, position;
    uint32_t bytes; /* of the integer, or of an element of the region */
};

struct sized_field {
    struct plan_field field;
    struct size size;
};

struct sized_region {
    struct plan_field field;
    struct sized_geometry geometry;
};

struct plan {
    ARRAY(struct plan_kernel) kernels;
    ARRAY(struct plan_buffer) buffers;
    ARRAY(struct buffer_use) uses;
    ARRAY(struct plan_launch) launches;
    ARRAY(struct plan_product) products;
    ARRAY(struct plan_call) calls;
    ARRAY(struct callee *) callees; /* holds references */
    ARRAY(struct plan_step) steps;
    ARRAY(struct outline_entry) outline;
    ARRAY(struct outline_access) accesses;
    ARRAY(struct plan_race) races;
    struct flow flow;
    bool orders_streams; /* its outline has a record or a wait */
    bool refused;        /* it has a race under the policy `error`, and no steps */

    struct size_table *sizes; /* null if they are all constants */
    ARRAY(struct sized_field) fields;
    ARRAY(struct sized_region) regions;
    struct size work; /* the elements of its ops whose sizes vary */
    uint32_t varying_ops;
    uint64_t order_of_sums; /* two plans for one graph that agree in this give the same bits */

    /* The rest is the runtime's and the cache's, and an instance starts with none of it. */
    atomic_uint references;
    atomic_bool has_run;
    atomic_bool is_building, is_built; /* on another thread */
    bool is_provisional;               /* a better plan is sought once no runs are left */
    atomic_int runs_left;
    struct replay *replay;
    struct plan *origin; /* of an instance, which retains it */
    size_t instance_bytes;
};

static inline struct plan_launch *latest_launch(const struct plan *plan)
{
    return &plan->launches.items[plan->launches.count - 1];
}

/* Counts a run. */
static inline bool plan_is_used_up(struct plan *plan)
{
    return plan->is_provisional &&
           atomic_fetch_sub_explicit(&plan->runs_left, 1, memory_order_relaxed) <= 0;
}

/* Streams are printed by these names if given, else by number. A step shows the annotation of its
 * first call. */
void ot_plan_print(const struct plan *plan, const char *const *stream_names,
                   const struct origin *calls, struct text *out);
/* Roughly the host memory that it holds. */
size_t ot_plan_bytes(const struct plan *plan);
void ot_plan_free(struct plan *plan);

#endif
