#include "communicator.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <utlist.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct communicator *communicators;
static uint64_t last_id;

bool ot_mpi_fail(const char *kind, const char *op, const char *format, ...)
{
    char message[MPI_MAX_ERROR_STRING + 200];
    int start = snprintf(message, sizeof message, "optrace_mpi_%s: ", op);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message + start, sizeof message - (size_t)start, format, arguments);
    va_end(arguments);
    optrace_set_error(kind, message);
    return false;
}

/* Unlike optrace_error, this does not count as the program's having read the error. */
optrace_status ot_mpi_status(void)
{
    return optrace_exit((optrace_scope){0});
}

static bool mpi_ok(int code, const char *op)
{
    char meaning[MPI_MAX_ERROR_STRING];
    int length;
    if (code == MPI_SUCCESS)
        return true;
    MPI_Error_string(code, meaning, &length);
    return ot_mpi_fail("device_failed", op, "%s", meaning);
}

/* MPI would abort the process. */
static bool check_running(const char *op)
{
    int has_begun, has_ended;
    MPI_Initialized(&has_begun);
    MPI_Finalized(&has_ended);
    return (has_begun && !has_ended) ||
           ot_mpi_fail("bad_argument", op, "MPI has %s",
                       has_ended ? "been finalized" : "not been initialized");
}

struct communicator *ot_mpi_find(optrace_mpi_communicator handle, const char *op)
{
    struct communicator *found;
    pthread_mutex_lock(&lock);
    LL_SEARCH_SCALAR(communicators, found, id, handle.id);
    bool was_issued = handle.id <= last_id;
    pthread_mutex_unlock(&lock);
    if (found)
        return check_running(op) ? found : NULL;
    if (!handle.id)
        ot_mpi_fail("null_handle", op, "'communicator' is null");
    else if (was_issued)
        ot_mpi_fail("stale_handle", op, "'communicator' has been freed");
    else
        ot_mpi_fail("forged_handle", op, "'communicator' is no communicator");
    return NULL;
}

static bool check_comm(MPI_Comm comm, const char *op)
{
    int threading, is_inter;
    if (!check_running(op))
        return false;
    MPI_Query_thread(&threading);
    if (threading < MPI_THREAD_MULTIPLE)
        return ot_mpi_fail("bad_argument", op,
                           "MPI must be started by MPI_Init_thread with MPI_THREAD_MULTIPLE");
    return (comm != MPI_COMM_NULL && MPI_Comm_test_inter(comm, &is_inter) == MPI_SUCCESS &&
            !is_inter) ||
           ot_mpi_fail("bad_argument", op, "'comm' is null or an intercommunicator");
}

static void destroy(struct communicator *communicator)
{
    for (int i = 0; i < TRANSFER_COUNT; i++)
        optrace_free_kernel(communicator->transfers[i]);
    optrace_free_event(communicator->last_op);
    ot_mpi_close_outbox(&communicator->outbox);
    MPI_Comm_free(&communicator->comm);
    free(communicator);
}

static uint64_t create(MPI_Comm comm)
{
    static const char op[] = "new_communicator";
    MPI_Comm duplicate;
    if (!check_comm(comm, op) || !mpi_ok(MPI_Comm_dup(comm, &duplicate), op))
        return 0;
    struct communicator *communicator = calloc(1, sizeof *communicator);
    if (!communicator)
        ot_mpi_fail("out_of_host_memory", op, "the host has no room for it");
    if (!communicator || !mpi_ok(ot_mpi_open_outbox(&communicator->outbox), op)) {
        free(communicator);
        MPI_Comm_free(&duplicate);
        return 0;
    }
    communicator->comm = duplicate;
    MPI_Comm_set_errhandler(duplicate, MPI_ERRORS_RETURN);
    MPI_Comm_rank(duplicate, &communicator->rank);
    MPI_Comm_size(duplicate, &communicator->size);
    ot_mpi_define_transfers(communicator);
    communicator->last_op = optrace_new_event();
    if (ot_mpi_status() != OPTRACE_OK) {
        destroy(communicator);
        return 0;
    }
    pthread_mutex_lock(&lock);
    uint64_t id = communicator->id = ++last_id;
    LL_PREPEND(communicators, communicator);
    pthread_mutex_unlock(&lock);
    return id;
}

optrace_mpi_communicator optrace_mpi_new_communicator(MPI_Comm comm)
{
    optrace_scope site = ENTER_CALLER_SITE();
    optrace_mpi_communicator handle = {site.id ? create(comm) : 0};
    optrace_exit(site);
    return handle;
}

/* While an error is set nothing can be awaited, and ops that are on their way still need the
 * communicator. So it stays. */
optrace_status optrace_mpi_free_communicator(optrace_mpi_communicator communicator)
{
    static const char op[] = "free_communicator";
    optrace_scope site = ENTER_CALLER_SITE();
    struct communicator *found = communicator.id && site.id ? ot_mpi_find(communicator, op) : NULL;
    if (found && optrace_event_synchronize(found->last_op) == OPTRACE_OK &&
        mpi_ok(ot_mpi_await_outbox(&found->outbox, 0), op)) {
        pthread_mutex_lock(&lock);
        LL_DELETE(communicators, found);
        pthread_mutex_unlock(&lock);
        destroy(found);
    }
    optrace_exit(site);
    return ot_mpi_status();
}
