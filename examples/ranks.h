/* Lets an example run alone or under mpirun. A build without MPI always has one rank. */
#ifndef RANKS_H
#define RANKS_H

#include <optrace.h>

#ifdef HAVE_MPI
#include <optrace_mpi.h>

#include <stdio.h>
#include <stdlib.h>
#endif

struct ranks {
    int own, count;
#ifdef HAVE_MPI
    optrace_mpi_communicator all;
#endif
};

/* Starting MPI takes a while, so a program that no launcher has started leaves it alone. */
static inline struct ranks join_ranks(void)
{
    struct ranks ranks = {.count = 1};
#ifdef HAVE_MPI
    int threading;
    if (getenv("PMIX_RANK") || getenv("PMI_RANK")) {
        MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &threading);
        MPI_Comm_rank(MPI_COMM_WORLD, &ranks.own);
        MPI_Comm_size(MPI_COMM_WORLD, &ranks.count);
        ranks.all = optrace_mpi_new_communicator(MPI_COMM_WORLD);
    }
#endif
    return ranks;
}

/* Gives the exit status. A rank that has failed ends them all, or they would wait for it. */
static inline int leave_ranks(const struct ranks *ranks, int status)
{
#ifdef HAVE_MPI
    int has_begun;
    MPI_Initialized(&has_begun);
    if (!has_begun)
        return status;
    if (!status && optrace_mpi_free_communicator(ranks->all) != OPTRACE_OK) {
        fprintf(stderr, "%s\n", optrace_error()->message);
        status = EXIT_FAILURE;
    }
    if (status)
        MPI_Abort(MPI_COMM_WORLD, status);
    MPI_Finalize();
#endif
    (void)ranks;
    return status;
}

#endif
