/* The host functions that call MPI. Each runs on its stream's own thread, on host tensors. */
#include "communicator.h"
#include "dtype_list.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* With more than this on its way, a send waits for earlier ones. */
#define MAX_PARCEL_BYTES ((size_t)1 << 30)

enum { BUSY_POLLS = 200, NAP_NANOSECONDS = 50000 };
/* In place of a dtype, for data that depends on a failure. */
enum { FAILURE_TAG = 32767 };

static const size_t dtype_sizes[DTYPE_COUNT] = DTYPE_BYTES;
static const char *const dtype_names[DTYPE_COUNT] = DTYPE_NAMES;

static MPI_Datatype type_of(const optrace_argument *tensor)
{
    const MPI_Datatype types[DTYPE_COUNT] = DTYPE_MPI_TYPES;
    return types[tensor->dtype];
}

#define BUFFER(tensor) (tensor)->data, (int)(tensor)->numel, type_of(tensor)

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): MPI_Test ends these requests */

/* MPI_Wait would spin on a core that the compute it overlaps with may need. */
static int await(MPI_Request *request, MPI_Status *status)
{
    for (uint64_t polls = 0;; polls++) {
        int is_done, code = MPI_Test(request, &is_done, status);
        if (code != MPI_SUCCESS || is_done)
            return code;
        if (polls < BUSY_POLLS)
            sched_yield();
        else
            nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
    }
}

static int explain(const optrace_invocation *call, int code)
{
    char meaning[MPI_MAX_ERROR_STRING];
    int length;
    if (code != MPI_SUCCESS && MPI_Error_string(code, meaning, &length) == MPI_SUCCESS)
        snprintf(call->reason, call->reason_bytes, "%s", meaning);
    return code;
}

static MPI_Comm comm_of(const optrace_invocation *call)
{
    return ((const struct communicator *)call->user)->comm;
}

static int blame_rank(const optrace_invocation *call, int rank)
{
    snprintf(call->reason, call->reason_bytes, "the data of rank %d depends on a failure", rank);
    return MPI_ERR_OTHER;
}

/* Beside its data, a collective passes on whether any of that depends on a failure. The root is
 * MPI_ANY_SOURCE if all ranks give data. */
static int finish(const optrace_invocation *call, int code, MPI_Request *request, int root)
{
    if (code != MPI_SUCCESS)
        return explain(call, code);
    int failed_rank = call->failure ? ((const struct communicator *)call->user)->rank : -1;
    MPI_Request check;
    code =
        root == MPI_ANY_SOURCE
            ? MPI_Iallreduce(MPI_IN_PLACE, &failed_rank, 1, MPI_INT, MPI_MAX, comm_of(call), &check)
            : MPI_Ibcast(&failed_rank, 1, MPI_INT, root, comm_of(call), &check);
    int data_code = await(request, MPI_STATUS_IGNORE);
    if (code == MPI_SUCCESS)
        code = await(&check, MPI_STATUS_IGNORE);
    code = code == MPI_SUCCESS ? data_code : code;
    return code == MPI_SUCCESS && failed_rank >= 0 ? blame_rank(call, failed_rank)
                                                   : explain(call, code);
}

static int all_reduce(const optrace_invocation *call)
{
    MPI_Op op = MPI_Op_f2c((MPI_Fint)call->arguments[1].integer);
    MPI_Request request;
    return finish(
        call, MPI_Iallreduce(MPI_IN_PLACE, BUFFER(call->arguments), op, comm_of(call), &request),
        &request, MPI_ANY_SOURCE);
}

static int broadcast(const optrace_invocation *call)
{
    int root = (int)call->arguments[1].integer;
    MPI_Request request;
    return finish(call, MPI_Ibcast(BUFFER(call->arguments), root, comm_of(call), &request),
                  &request, root);
}

static int all_gather(const optrace_invocation *call)
{
    const optrace_argument *dst = &call->arguments[0], *src = &call->arguments[1];
    MPI_Request request;
    return finish(call,
                  MPI_Iallgather(BUFFER(src), dst->data, (int)src->numel, type_of(src),
                                 comm_of(call), &request),
                  &request, MPI_ANY_SOURCE);
}

/* The tag is the dtype, so that the receiver can check it. */
static int send_copy(const optrace_invocation *call)
{
    struct communicator *communicator = call->user;
    const optrace_argument *src = call->arguments;
    int code = ot_mpi_await_outbox(&communicator->outbox, MAX_PARCEL_BYTES);
    size_t bytes = (size_t)src->numel * dtype_sizes[src->dtype];
    struct parcel *parcel = code == MPI_SUCCESS ? malloc(sizeof *parcel + bytes) : NULL;
    if (!parcel)
        return explain(call, code == MPI_SUCCESS ? MPI_ERR_NO_MEM : code);
    parcel->bytes = sizeof *parcel + bytes;
    memcpy(parcel->data, src->data, bytes);
    code = MPI_Isend(parcel->data, (int)src->numel, type_of(src), (int)call->arguments[1].integer,
                     call->failure ? FAILURE_TAG : (int)src->dtype, communicator->comm,
                     &parcel->request);
    if (code != MPI_SUCCESS) {
        free(parcel);
        return explain(call, code);
    }
    ot_mpi_post(&communicator->outbox, parcel);
    return MPI_SUCCESS;
}

static int receive(const optrace_invocation *call)
{
    const optrace_argument *dst = call->arguments;
    int from = (int)call->arguments[1].integer, count;
    MPI_Request request;
    MPI_Status status;
    int code = MPI_Irecv(BUFFER(dst), from, MPI_ANY_TAG, comm_of(call), &request);
    if (code == MPI_SUCCESS)
        code = await(&request, &status);
    if (code == MPI_SUCCESS && status.MPI_TAG == FAILURE_TAG)
        return blame_rank(call, from);
    if (code == MPI_SUCCESS)
        code = MPI_Get_count(&status, type_of(dst), &count);
    if (code != MPI_SUCCESS || (status.MPI_TAG == (int)dst->dtype && count == dst->numel))
        return explain(call, code);
    MPI_Get_count(&status, MPI_BYTE, &count);
    snprintf(call->reason, call->reason_bytes, "rank %d sent %d bytes of %s, for %d elements of %s",
             from, count, dtype_names[status.MPI_TAG], (int)dst->numel, dtype_names[dst->dtype]);
    return MPI_ERR_COUNT;
}

/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

/* MPI does not promise to reduce in the same order each time. */
void ot_mpi_define_transfers(struct communicator *communicator)
{
    static const struct {
        const char *signature;
        optrace_launch_callback *callback;
    } transfers[TRANSFER_COUNT] = {
        [TRANSFER_ALL_REDUCE] = {"mpi_all_reduce(inout t, i32 op) collective", all_reduce},
        [TRANSFER_BROADCAST_FROM_HERE] = {"mpi_broadcast(in t, i32 root) collective deterministic",
                                          broadcast},
        [TRANSFER_BROADCAST_TO_HERE] = {"mpi_broadcast(out t, i32 root) deterministic", broadcast},
        [TRANSFER_ALL_GATHER] = {"mpi_all_gather(out dst, in src) collective deterministic",
                                 all_gather},
        [TRANSFER_SEND] = {"mpi_send(in src, i32 to) collective deterministic", send_copy},
        [TRANSFER_RECEIVE] = {"mpi_receive(out dst, i32 from) deterministic", receive},
    };
    for (int i = 0; i < TRANSFER_COUNT; i++)
        communicator->transfers[i] = optrace_define_host_function(
            transfers[i].signature, transfers[i].callback, communicator);
}
