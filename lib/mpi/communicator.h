/* What the files of liboptrace-mpi share. It uses liboptrace through the public header alone. */
#ifndef OT_MPI_COMMUNICATOR_H
#define OT_MPI_COMMUNICATOR_H

#include <optrace_mpi.h>

enum transfer {
    TRANSFER_ALL_REDUCE,
    TRANSFER_BROADCAST_FROM_HERE,
    TRANSFER_BROADCAST_TO_HERE,
    TRANSFER_ALL_GATHER,
    TRANSFER_SEND,
    TRANSFER_RECEIVE,
    TRANSFER_COUNT
};

/* A copy of a message that is on its way. */
struct parcel {
    struct parcel *prev, *next;
    MPI_Request request;
    size_t bytes;
    max_align_t data[];
};

struct communicator {
    uint64_t id;
    struct communicator *next;
    MPI_Comm comm;
    int rank, size;
    optrace_kernel transfers[TRANSFER_COUNT];
    optrace_event last_op; /* each op waits for it and records it, so they run one at a time */

    /* Only the op that is running touches these. */
    struct parcel *parcels; /* the oldest comes first */
    size_t parcel_bytes;
};

/* In communicator.c. `op` is the public function's name, less optrace_mpi_. Null after an error. */
struct communicator *ot_mpi_find(optrace_mpi_communicator handle, const char *op);
/* Gives false. */
bool ot_mpi_fail(const char *kind, const char *op, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
optrace_status ot_mpi_status(void);

/* Until its exit, errors and reports name the line that called the public function. */
#define ENTER_CALLER_SITE() optrace_enter_call_site(__builtin_return_address(0))

/* In transfers.c: the host functions. */
void ot_mpi_define_transfers(struct communicator *communicator);
/* Frees the parcels that have gone, and waits until at most `most_bytes` are left. Gives an MPI
 * error code. */
int ot_mpi_free_parcels(struct communicator *communicator, size_t most_bytes);

#endif
