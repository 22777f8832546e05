#include "product.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { SIDE = 32, M = 9, N = 20, K = 17, ROUNDS = 4 };

bool product_suits(const optrace_invocation *call, const char *backend)
{
    bool suits = strcmp(call->backend, backend) == 0;
    for (int i = ARGUMENT_C; i <= ARGUMENT_B; i++)
        suits &= call->arguments[i].strides[1] == 1;
    if (!suits)
        snprintf(call->reason, call->reason_bytes, "it needs contiguous rows, on %s", backend);
    return suits;
}

static optrace_tensor corner(optrace_tensor t, int start, int rows, int columns)
{
    return optrace_narrow(optrace_narrow(t, 0, start, rows), 1, start, columns);
}

/* Gives 1 + round * (2 x)(x), for corners of x that start at `round`. */
static optrace_tensor compute(optrace_kernel gemm, optrace_stream side, optrace_tensor x, int round)
{
    optrace_scope trace = optrace_enter_trace("product");
    optrace_tensor a = optrace_mul(corner(x, round, M, K), optrace_scalar(2));
    optrace_tensor c = optrace_empty(OPTRACE_F32, 2, (int64_t[]){M, N});
    optrace_scope parallel = optrace_enter_parallel(), on_side = optrace_enter_stream(side);
    optrace_launch(gemm, 0, NULL, 4,
                   (optrace_tensor[]){c, a, corner(x, round, K, N), optrace_scalar(round)});
    optrace_exit(on_side);
    optrace_exit(parallel);
    optrace_tensor result = optrace_keep(optrace_add(c, optrace_scalar(1)));
    optrace_exit(trace);
    return result;
}

int try_product(optrace_launch_callback *gemm, void *user)
{
    static float x[SIDE][SIDE], got[M][N];
    for (int i = 0; i < SIDE * SIDE; i++)
        x[i / SIDE][i % SIDE] = (float)(i * i % 7 - 3);
    optrace_scope arena = optrace_enter_arena();
    optrace_kernel kernel = optrace_define_native_call(PRODUCT_SIGNATURE, gemm, user);
    optrace_stream side = optrace_new_stream();
    optrace_tensor on_device = optrace_empty(OPTRACE_F32, 2, (int64_t[]){SIDE, SIDE});
    optrace_write(on_device, x, sizeof x);
    int wrong = 0;
    for (int round = 1; round <= ROUNDS; round++) {
        optrace_read(compute(kernel, side, on_device, round), got, sizeof got);
        for (int i = 0; i < M * N; i++) {
            float sum = 0;
            for (int k = 0; k < K; k++)
                sum += 2 * x[round + i / N][round + k] * x[round + k][round + i % N];
            wrong += got[i / N][i % N] != 1 + (float)round * sum;
        }
    }
    optrace_free_kernel(kernel);
    optrace_exit(arena);
    const optrace_diagnostic *error = optrace_error();
    if (error)
        fprintf(stderr, "%s: %s\n", error->kind, error->message);
    else
        printf("%d products: %d wrong elements, %" PRId64 " replays, %" PRId64 " races\n", ROUNDS,
               wrong, optrace_counter("cache_hits"), optrace_counter("races"));
    return error || wrong;
}
