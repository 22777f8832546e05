/* What the examples of a BLAS share: they differ only in the native call that multiplies. */
#ifndef PRODUCT_H
#define PRODUCT_H

#include <optrace.h>

/* The views may have any offset. A BLAS needs each row to be contiguous. */
#define PRODUCT_SIGNATURE "gemm(out f32 c[m, n], in f32 a[m, k], in f32 b[k, n], f32 alpha)"

enum { ARGUMENT_C, ARGUMENT_A, ARGUMENT_B, ARGUMENT_ALPHA };

/* Whether the call is on that back end, with contiguous rows. If not, it gives the reason. */
bool product_suits(const optrace_invocation *call, const char *backend);

/* Uses the call between ordinary ops on two streams, in a trace that is replayed, and compares the
 * results with plain C. Gives main's exit status. */
int try_product(optrace_launch_callback *gemm, void *user);

#endif
