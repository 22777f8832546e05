/* liboptrace-mpi against what each rank can work out for itself. mpi.sh starts the ranks. */
#include <optrace_mpi.h>

#include "conformance/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static int rank, ranks, next, previous;
static optrace_mpi_communicator all;

/* Rank 0 prints the verdict of them all. */
static void expect_everywhere(bool passed, const char *name)
{
    if (optrace_error())
        tap_note("rank %d: %s", rank, optrace_error()->message);
    passed &= !optrace_error();
    optrace_clear_error();
    MPI_Allreduce(MPI_IN_PLACE, &passed, 1, MPI_C_BOOL, MPI_LAND, MPI_COMM_WORLD);
    if (rank == 0)
        tap_ok(passed, "%s", name);
}

static bool fails_with(const char *kind, const char *text)
{
    const optrace_diagnostic *error = optrace_error();
    return error && strstr(error->message, text) && took_error(kind);
}

static float sum_of_ranks(void)
{
    return (float)(ranks * (ranks - 1)) / 2;
}

static void test_collectives(void)
{
    optrace_tensor t = vector((float)rank);
    optrace_mpi_all_reduce(all, t, MPI_SUM);
    expect_everywhere(holds(t, sum_of_ranks()), "all_reduce sums");

    int64_t large = (INT64_C(1) << 60) + rank;
    optrace_tensor whole = optrace_empty(OPTRACE_I64, 0, NULL);
    optrace_write(whole, &large, sizeof large);
    optrace_mpi_all_reduce(all, whole, MPI_MAX);
    optrace_read(whole, &large, sizeof large);
    expect_everywhere(large == (INT64_C(1) << 60) + ranks - 1, "it takes other ops and dtypes");

    put(t, (float)rank);
    optrace_tensor half = optrace_cast(t, OPTRACE_F16);
    optrace_mpi_all_reduce(all, half, MPI_SUM);
    optrace_mpi_all_reduce(all, optrace_narrow(t, 0, 0, 0), MPI_SUM);
    expect_everywhere(holds(optrace_cast(half, OPTRACE_F32), sum_of_ranks()),
                      "f16 too, and no elements");

    optrace_tensor bfloat = optrace_cast(t, OPTRACE_BF16);
    optrace_tensor bytes = optrace_cast(optrace_neg(t), OPTRACE_I8);
    optrace_mpi_all_reduce(all, bfloat, MPI_SUM);
    optrace_mpi_all_reduce(all, bytes, MPI_MIN);
    expect_everywhere(holds(optrace_cast(bfloat, OPTRACE_F32), sum_of_ranks()) &&
                          holds(optrace_cast(bytes, OPTRACE_F32), 1 - (float)ranks),
                      "bf16 too, and i8 with its sign");

    optrace_mpi_broadcast(all, t, ranks - 1);
    expect_everywhere(holds(t, (float)ranks - 1), "broadcast copies the root's");

    optrace_tensor table = optrace_empty(OPTRACE_F32, SHAPE(LENGTH, ranks));
    optrace_mpi_all_gather(all, optrace_transpose(table, 0, 1), vector((float)rank));
    bool ok = true;
    for (int column = 0; column < ranks; column++)
        ok &= holds(optrace_select(table, 1, column), (float)column);
    expect_everywhere(ok, "all_gather fills a strided view in the order of the ranks");
}

/* Far too large for MPI to buffer. */
static void test_ring(void)
{
    enum { COUNT = 1 << 20 };
    static int32_t numbers[COUNT];
    optrace_tensor t = optrace_empty(OPTRACE_I32, SHAPE(COUNT));
    for (int i = 0; i < COUNT; i++)
        numbers[i] = i * ranks + rank;
    optrace_write(t, numbers, sizeof numbers);
    optrace_mpi_send(all, t, next);
    optrace_mpi_receive(all, t, previous);
    optrace_mpi_send(all, t, MPI_PROC_NULL);
    optrace_mpi_receive(all, t, MPI_PROC_NULL);
    bool ok = optrace_read(t, numbers, sizeof numbers) == OPTRACE_OK;
    for (int i = 0; i < COUNT; i++)
        ok &= numbers[i] == i * ranks + previous;
    expect_everywhere(ok, "every rank may send before it receives");
}

/* If the receive held the host or the other stream up, no rank would reach the barrier's end. */
/* The sender makes no MPI call until the receiver has said, through a file, that it has it all. */
static void test_progress(void)
{
    enum { ELEMENTS = 1 << 22, MAX_NAPS = 6000 };
    static const char receipt[] = "received";
    optrace_tensor t = optrace_empty(OPTRACE_F32, SHAPE(ELEMENTS));
    optrace_tensor end = optrace_narrow(t, 0, ELEMENTS - LENGTH, LENGTH);
    put(end, (float)rank + 1);
    bool ok = true;
    if (rank == 0) {
        optrace_mpi_send(all, t, 1);
        optrace_device_synchronize();
        for (int naps = 0; !(ok = remove(receipt) == 0) && naps < MAX_NAPS; naps++)
            nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
    } else if (rank == 1) {
        optrace_mpi_receive(all, t, 0);
        FILE *file = holds(end, 1) ? fopen(receipt, "w") : NULL;
        ok = file && fclose(file) == 0;
    }
    expect_everywhere(ok, "a large send arrives while its sender does other work");
}

static void test_overlap(void)
{
    optrace_stream side = optrace_new_stream();
    optrace_tensor message = vector((float)rank), other = vector(2);
    bool ok = holds(optrace_add(other, other), 4);
    optrace_scope on_side = optrace_enter_stream(side);
    if (rank == 0)
        optrace_mpi_receive(all, message, 1);
    optrace_exit(on_side);
    ok &= holds(optrace_add(other, other), 4) && (rank != 0 || !optrace_stream_query(side));
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1)
        optrace_mpi_send(all, message, 0);
    ok &= holds_on(side, message, rank == 0 ? 1 : (float)rank);
    expect_everywhere(ok, "other streams compute while a receive waits");
}

static void test_replay_on_streams(void)
{
    optrace_stream streams[] = {optrace_new_stream(), optrace_new_stream()};
    optrace_tensor a = vector(0), b = vector(0);
    struct counts before = counts_now();
    bool ok = true;
    for (int round = 1; round <= 8; round++) {
        put(a, (float)(rank * round));
        put(b, (float)-round);
        optrace_scope trace = optrace_enter_trace("two sums"), parallel = optrace_enter_parallel();
        for (int i = 0; i < 2; i++) {
            optrace_scope on_stream = optrace_enter_stream(streams[(i + rank) % 2]);
            optrace_mpi_all_reduce(all, i ? b : a, MPI_SUM);
            optrace_exit(on_stream);
        }
        optrace_exit(parallel);
        optrace_exit(trace);
        ok &= holds(a, sum_of_ranks() * (float)round) && holds(b, (float)(-round * ranks));
    }
    struct counts since = counts_since(before);
    expect_everywhere(ok && since.hits == 7 && since.races == 0,
                      "ops on two streams keep their order, and replay");
}

static void test_other_device(void)
{
    const char *other = is_on_cuda() ? "cuda:1" : "opencl:1";
    optrace_tensor here = vector((float)rank);
    optrace_scope strict = optrace_enter_race_policy(OPTRACE_RACES_ERROR);
    optrace_tensor t = optrace_to_device(here, other);
    if (took_error("no_device"))
        t = optrace_clone(here);
    optrace_tensor table = optrace_empty(OPTRACE_F32, SHAPE(ranks, LENGTH));
    optrace_mpi_all_gather(all, table, t);
    optrace_mpi_send(all, t, next);
    optrace_mpi_receive(all, t, previous);
    bool ok = holds(t, (float)previous) && holds(optrace_select(table, 0, next), (float)next);
    optrace_mpi_all_reduce(all, t, MPI_SUM);
    optrace_mpi_broadcast(all, t, 0);
    ok &= holds(t, sum_of_ranks());
    optrace_exit(strict);
    expect_everywhere(ok, "a tensor need not be on the current device");
}

static void keep_message(const optrace_race *race, void *message)
{
    strncpy(message, race->message, 999);
}

static void test_race(void)
{
    char message[1000] = "";
    optrace_set_race_handler(keep_message, message);
    optrace_tensor t = vector(1);
    optrace_device_synchronize();
    optrace_scope on_side = optrace_enter_stream(optrace_new_stream());
    int line = __LINE__ + 1;
    optrace_mpi_all_reduce(all, t, MPI_SUM);
    optrace_exit(on_side);
    expect_everywhere(holds(t, (float)ranks) && names_place(message, __FILE__, line),
                      "a race with an op is repaired, and names the program's line");
    optrace_set_race_handler(NULL, NULL);
}

static void test_errors(void)
{
    optrace_tensor t = vector(1);
    optrace_mpi_broadcast(all, t, ranks);
    bool ok = fails_with("bad_argument", "optrace_mpi_broadcast: 'root' is");
    optrace_mpi_send(all, t, -7);
    ok &= fails_with("bad_argument", "'to' is -7");
    optrace_mpi_all_gather(all, t, t);
    ok &= fails_with("shape_mismatch", "'dst' has 64 elements");
    optrace_mpi_all_reduce(all, t, MPI_OP_NULL);
    ok &= fails_with("bad_argument", "'reduction' is null");
    ok &= optrace_mpi_all_reduce(all, (optrace_tensor){0}, MPI_SUM) == OPTRACE_ERROR_HANDLE &&
          took_error("null_handle");
    optrace_mpi_all_reduce((optrace_mpi_communicator){77}, t, MPI_SUM);
    ok &= took_error("forged_handle");
    optrace_mpi_new_communicator(MPI_COMM_NULL);
    ok &= took_error("bad_argument");
    optrace_mpi_receive(all, optrace_expand(optrace_narrow(t, 0, 0, 1), SHAPE(4)), previous);
    ok &= took_error("not_writable");
    optrace_mpi_all_reduce(all, optrace_scalar(1), MPI_SUM);
    ok &= took_error("not_writable");
    optrace_mpi_all_reduce(all, t, MPI_SUM);
    expect_everywhere(ok && holds(t, (float)ranks), "bad arguments are refused, and send nothing");

    optrace_mpi_send(all, optrace_narrow(t, 0, 0, 3), next);
    optrace_mpi_receive(all, t, previous);
    optrace_device_synchronize();
    ok = fails_with("callback_failed", "sent 12 bytes of f32, for 64 elements");
    optrace_mpi_all_reduce(all, t, MPI_BXOR);
    optrace_device_synchronize();
    expect_everywhere(fails_with("callback_failed", "mpi_all_reduce") && ok,
                      "a short message, and a failure in MPI, are errors");
}

static void test_failed_data(void)
{
    int64_t where = rank == 0 ? LENGTH : 0;
    optrace_tensor index = optrace_empty(OPTRACE_I64, SHAPE(1));
    optrace_write(index, &where, sizeof where);
    optrace_tensor own = optrace_gather(vector(1), 0, index), parts[3];
    for (int i = 0; i < LIST_LENGTH(parts); i++)
        parts[i] = optrace_clone(own);
    optrace_mpi_all_reduce(all, parts[0], MPI_MAX);
    optrace_mpi_broadcast(all, parts[1], 0);
    optrace_mpi_send(all, own, next);
    optrace_mpi_receive(all, parts[2], previous);
    while (optrace_device_synchronize() != OPTRACE_OK)
        optrace_clear_error();
    const char *kind = rank == 0 ? "index_out_of_range" : "callback_failed";
    bool ok = !holds(parts[0], 1) && took_error(kind) && !holds(parts[1], 1) && took_error(kind);
    ok &= previous == 0 ? !holds(parts[2], 1) && fails_with(kind, "data of rank 0")
                        : holds(parts[2], 1);
    expect_everywhere(ok, "one rank's bad index reaches those that get its data, and no other");
}

int main(void)
{
    int threading;
    optrace_mpi_new_communicator(MPI_COMM_WORLD);
    bool needs_mpi = fails_with("bad_argument", "not been initialized");
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &threading);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    next = (rank + 1) % ranks;
    previous = (rank + ranks - 1) % ranks;
    start_on_device();
    all = optrace_mpi_new_communicator(MPI_COMM_WORLD);
    expect_everywhere(needs_mpi, "a communicator needs MPI to have started");
    optrace_scope arena = optrace_enter_arena();
    test_collectives();
    test_ring();
    test_progress();
    test_overlap();
    test_replay_on_streams();
    test_other_device();
    test_race();
    test_errors();
    test_failed_data();
    optrace_mpi_free_communicator(all);
    optrace_mpi_send(all, vector(0), next);
    expect_everywhere(took_error("stale_handle"), "a freed communicator is stale");
    optrace_exit(arena);
    MPI_Finalize();
    return rank == 0 ? tap_done() : EXIT_SUCCESS;
}
