/* The messages that have been sent and have not left yet. MPI may move a large one only while its
 * sender is inside an MPI call, so a thread keeps making calls until each has gone. */
#ifndef OT_MPI_OUTBOX_H
#define OT_MPI_OUTBOX_H

#include <mpi.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

/* A copy of a message that is on its way. */
struct parcel {
    struct parcel *prev, *next;
    MPI_Request request;
    size_t bytes;
    max_align_t data[];
};

struct outbox {
    pthread_t thread;
    int keyval; /* of the attribute of MPI_COMM_SELF whose deletion ends the thread */

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    struct parcel *parcels; /* the oldest comes first */
    size_t bytes;
    int failure; /* MPI's code for the first parcel that failed, until it is reported */
    bool is_closed;
};

/* Those that give an int give an MPI error code. The outbox starts zeroed. */
int ot_mpi_open_outbox(struct outbox *outbox);
/* For an empty one that was opened. */
void ot_mpi_close_outbox(struct outbox *outbox);
/* Takes a parcel from malloc whose request has begun. */
void ot_mpi_post(struct outbox *outbox, struct parcel *parcel);
/* Waits until at most `max_bytes` are left. */
int ot_mpi_await_outbox(struct outbox *outbox, size_t max_bytes);

#endif
