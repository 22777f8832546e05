/* liboptrace-mpi: MPI's transfers as ops on the current stream.
 *
 * The host does not wait for them, and other streams run meanwhile. The ops of one communicator
 * happen in the order in which they were called, whatever their streams, so every rank must call
 * its collective ops in the same order. Errors stick to the thread, as liboptrace's own do.
 *
 * An op takes any view of up to 2^31 - 1 elements, and runs on the current stream of its tensor's
 * device. Use a communicator from one thread at a time, and make a second one for transfers that
 * should pass each other. A compiled function that calls these ops never skips its body.
 *
 * A bad argument is an error at once. A failure in MPI, a message that does not fit, and data that
 * depends on a failure on another rank are callback_failed at the next blocking call. */
#ifndef OPTRACE_MPI_H
#define OPTRACE_MPI_H

#include <mpi.h>
#include <optrace.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    uint64_t id;
} optrace_mpi_communicator;

/* Every rank of `comm` calls this, after MPI_Init_thread with MPI_THREAD_MULTIPLE. The result has a
 * duplicate of `comm`, so its messages never meet the program's own. If it is made in a trace or an
 * arena, free it before that ends. */
optrace_mpi_communicator optrace_mpi_new_communicator(MPI_Comm comm);

/* Every rank calls this, before MPI_Finalize. It waits for the communicator's ops. */
optrace_status optrace_mpi_free_communicator(optrace_mpi_communicator communicator);

/* Combines every rank's `t`, in place. `reduction` is MPI_SUM, MPI_MAX or any other. f16 and
 * bf16 are reduced as f32. A deterministic scope refuses it, since MPI promises no order. */
optrace_status optrace_mpi_all_reduce(optrace_mpi_communicator communicator, optrace_tensor t,
                                      MPI_Op reduction);

/* Copies the root's `t` into every other rank's. */
optrace_status optrace_mpi_broadcast(optrace_mpi_communicator communicator, optrace_tensor t,
                                     int root);

/* Fills `dst`, in row-major order, with the `src` of each rank in turn. */
optrace_status optrace_mpi_all_gather(optrace_mpi_communicator communicator, optrace_tensor dst,
                                      optrace_tensor src);

/* A send does not wait for its receive, so two ranks may both send first. Messages between two
 * ranks arrive in order, and `dst` must have the dtype and the number of elements that were sent.
 * With MPI_PROC_NULL for a rank, these do nothing. A rank holds up to 1 GiB of messages that have
 * not been received, and past that a send waits. */
optrace_status optrace_mpi_send(optrace_mpi_communicator communicator, optrace_tensor src, int to);
optrace_status optrace_mpi_receive(optrace_mpi_communicator communicator, optrace_tensor dst,
                                   int from);

#ifdef __cplusplus
}
#endif

#endif
