/* What the files of liboptrace-mpi share. It uses liboptrace through the public header alone. */
#ifndef OT_MPI_COMMUNICATOR_H
#define OT_MPI_COMMUNICATOR_H

#include "outbox.h"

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

struct communicator {
    uint64_t id;
    struct communicator *next;
    MPI_Comm comm;
    int rank, size;
    optrace_kernel transfers[TRANSFER_COUNT];
    optrace_event last_op; /* each op waits for it and records it, so they run one at a time */
    struct outbox outbox;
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

#endif
