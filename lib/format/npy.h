/* NumPy's .npy files: versions 1 to 3, either byte order, C or Fortran order. */
#ifndef OT_FORMAT_NPY_H
#define OT_FORMAT_NPY_H

#include <optrace.h>

/* The data is row-major and in the host's byte order. */
struct npy_array {
    optrace_dtype dtype;
    int rank;
    int64_t shape[OPTRACE_MAX_RANK];
    void *data;
    size_t bytes;
};

/* The path may name a pipe. The data is from ot_alloc, and is null after a failure.
 * An error's cause starts with the path. */
bool ot_npy_read(const char *path, struct npy_array *array);
bool ot_npy_write(const char *path, const struct npy_array *array);

#endif
