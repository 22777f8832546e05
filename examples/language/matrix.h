/* Weight matrices, in floats of any width or in blocks of small integers. Each is used through
 * plain ops that give its values as f32; the library computes those inside the product. */
#ifndef LANGUAGE_MATRIX_H
#define LANGUAGE_MATRIX_H

#include <optrace.h>

/* A rank and a shape, for the calls that take both. */
#define DIMS(...)                                                        \
    (int)(sizeof(int64_t[]){__VA_ARGS__} / sizeof(int64_t)), (int64_t[]) \
    {                                                                    \
        __VA_ARGS__                                                      \
    }

enum format { AS_STORED, FORMAT_F32, FORMAT_F16, FORMAT_BF16, FORMAT_Q8, FORMAT_Q4 };

/* So many neighbours in a row share a scale. */
enum { BLOCK = 32 };

/* It has a row for each output, and a column for each input. */
struct matrix {
    optrace_tensor values; /* floats; i8[rows, blocks, 32]; or u8[rows, blocks, 16], two in each */
    optrace_tensor scales; /* f16[rows, blocks, 1], or null for floats */
};

/* Its values are not set. With q8 and q4, the columns are whole blocks. */
struct matrix new_matrix(enum format format, int64_t rows, int64_t columns);
int64_t bytes_of(optrace_tensor t);
/* Rounds floats into the part of a matrix that starts at that row and column. */
void store_in_matrix(struct matrix matrix, int64_t row, int64_t column, optrace_tensor part);

/* x times the matrix's transpose */
optrace_tensor multiply(optrace_tensor x, struct matrix matrix);
optrace_tensor rows_of(struct matrix matrix, optrace_tensor indices);

#endif
