#include "outbox.h"

#include <stdlib.h>
#include <time.h>
#include <utlist.h>

/* In nanoseconds. The naps grow, since a message may wait long for its receive. */
enum { SHORTEST_NAP = 50000, LONGEST_NAP = 1000000 };

/* Testing one request moves them all. The caller has the lock, which this lets go meanwhile. */
static bool test_oldest(struct outbox *outbox, long nap)
{
    struct parcel *oldest = outbox->parcels;
    pthread_mutex_unlock(&outbox->lock);
    int has_gone, code = MPI_Test(&oldest->request, &has_gone, MPI_STATUS_IGNORE);
    has_gone = code != MPI_SUCCESS || has_gone;
    if (!has_gone)
        nanosleep(&(struct timespec){.tv_nsec = nap}, NULL);
    pthread_mutex_lock(&outbox->lock);
    if (!has_gone)
        return false;
    if (outbox->failure == MPI_SUCCESS)
        outbox->failure = code;
    DL_DELETE(outbox->parcels, oldest);
    outbox->bytes -= oldest->bytes;
    free(oldest);
    pthread_cond_broadcast(&outbox->changed);
    return true;
}

static void *deliver(void *argument)
{
    struct outbox *outbox = argument;
    pthread_mutex_lock(&outbox->lock);
    for (long nap = SHORTEST_NAP; !outbox->is_closed;) {
        if (!outbox->parcels)
            pthread_cond_wait(&outbox->changed, &outbox->lock);
        else if (test_oldest(outbox, nap))
            nap = SHORTEST_NAP;
        else if (nap < LONGEST_NAP)
            nap += nap / 64;
    }
    pthread_mutex_unlock(&outbox->lock);
    return NULL;
}

/* MPI_Finalize calls this too, before all else, so the thread never calls MPI after that. */
static int end_thread(MPI_Comm comm, int keyval, void *attribute, void *unused)
{
    (void)comm, (void)keyval, (void)unused;
    struct outbox *outbox = attribute;
    pthread_mutex_lock(&outbox->lock);
    outbox->is_closed = true;
    pthread_cond_broadcast(&outbox->changed);
    pthread_mutex_unlock(&outbox->lock);
    pthread_join(outbox->thread, NULL);
    return MPI_SUCCESS;
}

int ot_mpi_open_outbox(struct outbox *outbox)
{
    outbox->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    outbox->changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    int code = MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, end_thread, &outbox->keyval, NULL);
    if (code != MPI_SUCCESS)
        return code;
    if (pthread_create(&outbox->thread, NULL, deliver, outbox) != 0)
        code = MPI_ERR_NO_MEM;
    else if ((code = MPI_Comm_set_attr(MPI_COMM_SELF, outbox->keyval, outbox)) != MPI_SUCCESS)
        end_thread(MPI_COMM_SELF, outbox->keyval, outbox, NULL);
    if (code != MPI_SUCCESS)
        MPI_Comm_free_keyval(&outbox->keyval);
    return code;
}

void ot_mpi_close_outbox(struct outbox *outbox)
{
    MPI_Comm_delete_attr(MPI_COMM_SELF, outbox->keyval);
    MPI_Comm_free_keyval(&outbox->keyval);
}

void ot_mpi_post(struct outbox *outbox, struct parcel *parcel)
{
    pthread_mutex_lock(&outbox->lock);
    DL_APPEND(outbox->parcels, parcel);
    outbox->bytes += parcel->bytes;
    pthread_cond_broadcast(&outbox->changed);
    pthread_mutex_unlock(&outbox->lock);
}

int ot_mpi_await_outbox(struct outbox *outbox, size_t max_bytes)
{
    pthread_mutex_lock(&outbox->lock);
    while (outbox->bytes > max_bytes && !outbox->is_closed)
        pthread_cond_wait(&outbox->changed, &outbox->lock);
    int code = outbox->failure;
    outbox->failure = MPI_SUCCESS;
    pthread_mutex_unlock(&outbox->lock);
    return code;
}
