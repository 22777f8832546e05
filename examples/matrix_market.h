/* Reads the Matrix Market format: coordinate or array; real, integer or pattern; general, symmetric
 * or skew-symmetric. */
#ifndef MATRIX_MARKET_H
#define MATRIX_MARKET_H

#include <stdbool.h>
#include <stdint.h>

/* Indices count from 0. Both triangles of a symmetric matrix are here. Entries at one place are to
 * be added up. */
struct entries {
    int32_t row_count, column_count;
    int64_t count;
    int32_t *rows, *columns;
    double *values;
};

/* Prints what is wrong, and where, if it gives false. The entries must be freed in either case. */
bool read_matrix_market(const char *path, struct entries *entries);
void free_entries(struct entries *entries);

#endif
