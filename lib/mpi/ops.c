/* Each op copies what it sends to a host tensor, launches a host function, and copies what that has
 * received back. So it is traced, checked and replayed as those calls are. */
#include "communicator.h"
#include "dtype_list.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

struct op {
    const char *name;
    optrace_scope site, arena, device;
    struct communicator *communicator;
};

static bool begin(struct op *op, optrace_mpi_communicator communicator)
{
    op->arena = optrace_enter_arena();
    op->communicator = op->arena.id ? ot_mpi_find(communicator, op->name) : NULL;
    return op->communicator;
}

static bool is_elsewhere(optrace_tensor t)
{
    const char *device = optrace_device_of(t), *current = optrace_current_device();
    return device && current && strcmp(device, current) != 0;
}

/* The copies run on t's device, and the host function must be on their stream. */
static bool enter_device_of(struct op *op, optrace_tensor t)
{
    if (is_elsewhere(t))
        op->device = optrace_enter_device(optrace_device_of(t));
    return ot_mpi_status() == OPTRACE_OK;
}

static optrace_status end(const struct op *op)
{
    optrace_exit(op->device);
    optrace_exit(op->arena);
    optrace_exit(op->site);
    return ot_mpi_status();
}

static bool check_rank(const struct op *op, int rank, const char *parameter)
{
    return (rank >= 0 && rank < op->communicator->size) ||
           ot_mpi_fail("bad_argument", op->name, "'%s' is %d, but the ranks are 0 to %d", parameter,
                       rank, op->communicator->size - 1);
}

/* Asked first, so that a transfer is not made and then found to have nowhere to go. */
static bool check_writable(optrace_tensor t)
{
    optrace_scope fake = optrace_enter_fake();
    optrace_copy(t, t);
    return optrace_exit(fake) == OPTRACE_OK;
}

/* A host tensor of t's shape. */
static optrace_tensor stage_for(const struct op *op, optrace_tensor t, optrace_dtype dtype)
{
    int64_t shape[OPTRACE_MAX_RANK], elements = optrace_numel(t);
    int rank = optrace_rank(t);
    for (int axis = 0; axis < rank; axis++)
        shape[axis] = optrace_size(t, axis);
    if (elements > INT_MAX)
        ot_mpi_fail("limit", op->name, "%" PRId64 " elements pass MPI's limit of %d", elements,
                    INT_MAX);
    return optrace_empty_host(dtype, rank, shape);
}

static optrace_tensor staged(const struct op *op, optrace_tensor t, optrace_dtype dtype)
{
    optrace_tensor stage = stage_for(op, t, dtype);
    optrace_copy(stage, is_elsewhere(t) ? optrace_to_device(t, optrace_current_device()) : t);
    return stage;
}

static void launch(const struct op *op, enum transfer transfer, optrace_tensor first,
                   optrace_tensor second)
{
    optrace_wait_event(op->communicator->last_op, (optrace_stream){0});
    optrace_launch(op->communicator->transfers[transfer], 0, NULL, 2,
                   (optrace_tensor[]){first, second});
    optrace_record_event(op->communicator->last_op, (optrace_stream){0});
}

static void send_from(const struct op *op, enum transfer transfer, optrace_tensor t, int rank)
{
    optrace_tensor stage = staged(op, t, optrace_dtype_of(t));
    launch(op, transfer, stage, optrace_scalar_int(rank));
}

static void receive_into(const struct op *op, enum transfer transfer, optrace_tensor t,
                         optrace_tensor second)
{
    if (!check_writable(t))
        return;
    optrace_tensor stage = stage_for(op, t, optrace_dtype_of(t));
    launch(op, transfer, stage, second);
    optrace_copy(t, stage);
}

optrace_status optrace_mpi_all_reduce(optrace_mpi_communicator communicator, optrace_tensor t,
                                      MPI_Op reduction)
{
    struct op op = {.name = "all_reduce", .site = ENTER_CALLER_SITE()};
    if (begin(&op, communicator) && check_writable(t) && enter_device_of(&op, t) &&
        (reduction != MPI_OP_NULL || ot_mpi_fail("bad_argument", op.name, "'reduction' is null"))) {
        /* MPI has no encoded dtypes, such as f16, and their arithmetic is f32 anyway. */
        static const optrace_dtype computed[DTYPE_COUNT] = DTYPE_COMPUTED;
        optrace_tensor stage = staged(&op, t, computed[optrace_dtype_of(t)]);
        launch(&op, TRANSFER_ALL_REDUCE, stage, optrace_scalar_int(MPI_Op_c2f(reduction)));
        optrace_copy(t, stage);
    }
    return end(&op);
}

optrace_status optrace_mpi_broadcast(optrace_mpi_communicator communicator, optrace_tensor t,
                                     int root)
{
    struct op op = {.name = "broadcast", .site = ENTER_CALLER_SITE()};
    if (begin(&op, communicator) && check_rank(&op, root, "root") && enter_device_of(&op, t)) {
        if (root == op.communicator->rank)
            send_from(&op, TRANSFER_BROADCAST_FROM_HERE, t, root);
        else
            receive_into(&op, TRANSFER_BROADCAST_TO_HERE, t, optrace_scalar_int(root));
    }
    return end(&op);
}

static bool check_gathering(const struct op *op, optrace_tensor dst, optrace_tensor src)
{
    int64_t room = optrace_numel(dst), part = optrace_numel(src), ranks = op->communicator->size;
    if (optrace_dtype_of(dst) != optrace_dtype_of(src))
        return ot_mpi_fail("bad_dtype", op->name, "'dst' and 'src' have different dtypes");
    return (room % ranks == 0 && room / ranks == part) ||
           ot_mpi_fail("shape_mismatch", op->name,
                       "'dst' has %" PRId64 " elements, for %" PRId64 " from each of %" PRId64
                       " ranks",
                       room, part, ranks);
}

optrace_status optrace_mpi_all_gather(optrace_mpi_communicator communicator, optrace_tensor dst,
                                      optrace_tensor src)
{
    struct op op = {.name = "all_gather", .site = ENTER_CALLER_SITE()};
    if (begin(&op, communicator) && check_gathering(&op, dst, src) && enter_device_of(&op, dst))
        receive_into(&op, TRANSFER_ALL_GATHER, dst, staged(&op, src, optrace_dtype_of(src)));
    return end(&op);
}

optrace_status optrace_mpi_send(optrace_mpi_communicator communicator, optrace_tensor src, int to)
{
    struct op op = {.name = "send", .site = ENTER_CALLER_SITE()};
    if (begin(&op, communicator) && to != MPI_PROC_NULL && check_rank(&op, to, "to") &&
        enter_device_of(&op, src))
        send_from(&op, TRANSFER_SEND, src, to);
    return end(&op);
}

optrace_status optrace_mpi_receive(optrace_mpi_communicator communicator, optrace_tensor dst,
                                   int from)
{
    struct op op = {.name = "receive", .site = ENTER_CALLER_SITE()};
    if (begin(&op, communicator) && from != MPI_PROC_NULL && check_rank(&op, from, "from") &&
        enter_device_of(&op, dst))
        receive_into(&op, TRANSFER_RECEIVE, dst, optrace_scalar_int(from));
    return end(&op);
}
