/* What an optrace_kernel stands for: a signature, and either source or a function to run.
 * What a launch runs never changes once it has a handle. */
#ifndef OT_KERNEL_DEFINITION_H
#define OT_KERNEL_DEFINITION_H

#include "core/callee.h"
#include "core/target.h"
#include "kernel/includes.h"
#include "kernel/signature.h"

enum { DIALECT_COUNT = DIALECT_CUDA + 1 };

struct bound_call;
struct launch_derivative;

/* Which tensors a call uses by their address on the host. */
enum host_use {
    HOST_USE_NONE,
    HOST_USE_ONLY,     /* all: it is a host function */
    HOST_USE_TRANSFER, /* one of two */
};

struct user_kernel {
    struct callee callee;
    struct signature signature;
    struct launch_derivative *_Atomic derivative; /* or null; the handle owns it */

    /* For a kernel. A source is null if the user gave none for that dialect. */
    bool has_source, is_portable;
    atomic_bool is_verified; /* a launch has kept to the signature */
    char *sources[DIALECT_COUNT];
    struct includes includes[DIALECT_COUNT];
    uint64_t made_const[DIALECT_COUNT]; /* a bit for each parameter; see ot_print_const_macros */
    uint64_t hashes[DIALECT_COUNT][2];  /* of all the text that is built from each */

    /* For a call. A plan's run does this in stream order. */
    bool (*run)(const struct bound_call *call);
    optrace_launch_callback *callback;
    void *user;
    enum host_use host_use;
};

/* The constants of a launch's node. The node's operands are the arguments that are not `out`, and
 * its results those that are written, both in order. A graph holds no empty view, so one element
 * stands in for an empty argument. In a decoded graph the grid holds the bits of sizes. */
struct launch_constants {
    int64_t grid[GRID_AXES];
    struct empty_argument {
        int64_t parameter, rank, shape[OPTRACE_MAX_RANK];
    } empties[MAX_KERNEL_PARAMETERS]; /* the constants end after the last */
};

/* The caller holds the one reference. With a null signature, the caller fills that in. */
struct user_kernel *ot_kernel_new(const char *signature);

static inline struct user_kernel *kernel_of_callee(struct callee *callee)
{
    return (struct user_kernel *)callee;
}

#endif
