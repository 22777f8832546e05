/* A user's program of liboptrace-mpi, in what C and C++ share. It needs no device and no launcher:
 * the library refuses to start before MPI has. */
#include <optrace_mpi.h>

int main(void)
{
    optrace_mpi_communicator all = optrace_mpi_new_communicator(MPI_COMM_WORLD);
    return all.id != 0 || optrace_error() == NULL;
}
