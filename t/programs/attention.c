/* Attention and its gradients against plain C in doubles: masks, grouped heads, dtypes, views and
 * sizes that leave partial blocks. OPTRACE_TEST_ALL=1 adds seeded random cases. */
#include <math.h>
#include <stdlib.h>

#include "programs/attention_cases.h"
#include "programs/check.h"
#include "support/tap.h"

static bool attends(const struct attention_case *test, uint64_t seed)
{
    optrace_scope arena = optrace_enter_arena();
    struct attention_data data = make_attention_data(test, seed);
    int watched = test->is_differentiated ? 3 + (test->mask == MASK_ADDED) : 0;
    optrace_tensor got[ATTENTION_PARTS] = {{0}};
    optrace_scope tape = watched ? optrace_enter_grad(watched, data.tensors) : optrace_enter_null();
    optrace_scope trace = optrace_enter_trace("attend");
    got[RESULT] = optrace_keep(attend(test, data.tensors));
    if (watched)
        optrace_backward(got[RESULT], data.tensors[RESULT], got);
    for (int part = 0; part < watched; part++)
        optrace_keep(got[part]);
    optrace_exit(trace);
    optrace_exit(tape);
    bool right = matches_reference(test, &data, got[RESULT], RESULT);
    for (int part = 0; part < watched; part++)
        right = right && matches_reference(test, &data, got[part], (enum attention_part)part);
    free_attention_data(&data);
    optrace_exit(arena);
    optrace_clear_error();
    return right;
}

static void test_cases(void)
{
    static const struct attention_case cases[] = {
        {"a causal prompt after a cache, and its gradients", 2, 4, 2, 70, 203, 32, 16,
         .is_differentiated = true, .causal = true, .is_cache = true},
        {"more queries than keys, with a mask for each, and their gradients", 1, 2, 2, 37, 21, 5, 3,
         .is_differentiated = true, .causal = true, .mask = MASK_BOOL},
        {"a few queries of grouped heads in bf16, with padded keys", 2, 6, 2, 5, 131, 8, 8,
         OPTRACE_BF16, OPTRACE_BF16, .mask = MASK_OF_KEYS},
        {"decoding from an f16 cache, with an added mask", 2, 6, 2, 1, 301, 64, 32, OPTRACE_F32,
         OPTRACE_F16, .mask = MASK_ADDED, .is_cache = true},
        {"one query for each head of a short cache", 1, 4, 4, 1, 6, 16, 16, .is_cache = true},
        {"decoding one head over many keys", 1, 1, 1, 2, 40009, 64, 64, .causal = true},
    };
    for (int i = 0; i < COUNT(cases); i++)
        tap_ok(attends(&cases[i], 1), "%s", cases[i].name);
    if (!getenv("OPTRACE_TEST_ALL"))
        return;
    static const struct attention_case wide[] = {
        {"the widest rows that the kernel takes", 1, 2, 1, 35, 50, 512, 512, OPTRACE_F64,
         OPTRACE_F64, .causal = true},
        {"wider rows", 1, 4, 2, 9, 7, 513, 4, .causal = true, .mask = MASK_BOOL},
        {"one key", 2, 2, 1, 9, 1, 1, 1, .mask = MASK_ADDED},
        {"no keys", 1, 2, 1, 3, 0, 4, 4, .causal = true},
        {"no width", 1, 2, 1, 3, 5, 0, 4, .causal = true},
    };
    for (int i = 0; i < COUNT(wide); i++) {
        struct attention_case test = wide[i];
        test.is_differentiated = true;
        tap_ok(attends(&test, 1), "%s", test.name);
    }
    for (uint64_t seed = 1; seed <= 24; seed++) {
        struct attention_case test = random_attention_case(seed);
        tap_ok(attends(&test, seed), "random case %d", (int)seed);
    }
}

static void test_growing_keys(void)
{
    enum { SETTLED = 6, LONGEST = 300 };
    struct attention_case test = {"", 1, 6, 2, 1, LONGEST, 16, 16, .causal = true};
    optrace_scope arena = optrace_enter_arena();
    struct attention_data data = make_attention_data(&test, 2);
    int64_t made = 0;
    optrace_tensor result = {0};
    for (int64_t keys = 2; keys <= LONGEST; keys++) {
        if (keys == SETTLED)
            made = optrace_counter("plans") + optrace_counter("kernels_built");
        optrace_scope trace = optrace_enter_trace("decode");
        optrace_tensor seen[] = {data.tensors[Q],
                                 optrace_narrow(data.tensors[K], -2, 0, keys),
                                 optrace_narrow(data.tensors[V], -2, 0, keys),
                                 {0}};
        result = optrace_keep(attend(&test, seen));
        optrace_exit(trace);
    }
    tap_ok(optrace_counter("plans") + optrace_counter("kernels_built") == made &&
               matches_reference(&test, &data, result, RESULT),
           "growing keys need no new plan or kernel");
    free_attention_data(&data);
    optrace_exit(arena);
}

static void test_memory(void)
{
    enum { LENGTH = 1024 };
    optrace_scope arena = optrace_enter_arena();
    optrace_tensor x = optrace_ones(OPTRACE_F32, 2, (int64_t[]){LENGTH, 4});
    optrace_device_synchronize();
    int64_t before = optrace_counter("peak_bytes");
    float last = 0;
    optrace_scope tape = optrace_enter_grad(1, &x);
    optrace_tensor none = {0}, gradient = none;
    optrace_backward(optrace_attention(x, x, x, none, false, 1), none, &gradient);
    optrace_exit(tape);
    optrace_read(optrace_select(optrace_flatten(gradient), 0, -1), &last, sizeof last);
    tap_ok(fabsf(last - 1) < 1e-5F &&
               optrace_counter("peak_bytes") - before < (int64_t)LENGTH * LENGTH,
           "neither attention nor its gradient stores the scores");
    optrace_exit(arena);
}

static optrace_tensor blank(optrace_dtype dtype, struct ref_shape shape)
{
    return optrace_empty(dtype, shape.rank, shape.sizes);
}

static bool is_refused(optrace_status status, optrace_tensor q, optrace_tensor k, optrace_tensor v,
                       optrace_tensor mask)
{
    optrace_attention(q, k, v, mask, false, 1);
    bool refused = optrace_error() && optrace_error()->status == status;
    optrace_clear_error();
    return refused;
}

static void test_rules(void)
{
    optrace_scope arena = optrace_enter_arena(), fake = optrace_enter_fake();
    optrace_tensor q = blank(OPTRACE_F16, SHAPE(3, 1, 6, 5, 8)),
                   k = blank(OPTRACE_F32, SHAPE(4, 2, 7, 8));
    optrace_tensor v = blank(OPTRACE_F64, SHAPE(2, 7, 9)), none = {0};
    optrace_tensor result = optrace_attention(q, k, v, optrace_scalar(1), true, 1);
    tap_ok(optrace_dtype_of(result) == OPTRACE_F16 && optrace_size(result, 1) == 4 &&
               optrace_numel(result) == INT64_C(3) * 4 * 6 * 5 * 9,
           "batch axes broadcast, and the result has q's dtype and v's width");
    optrace_tensor four_heads = blank(OPTRACE_F32, SHAPE(4, 7, 8));
    tap_ok(is_refused(OPTRACE_ERROR_SHAPE, q, v, v, none) &&
               is_refused(OPTRACE_ERROR_SHAPE, q, k, optrace_narrow(v, 1, 0, 6), none) &&
               is_refused(OPTRACE_ERROR_SHAPE, q, four_heads, four_heads, none) &&
               is_refused(OPTRACE_ERROR_SHAPE, blank(OPTRACE_F32, SHAPE(3, 6, 5, 8)), k, v, none) &&
               is_refused(OPTRACE_ERROR_SHAPE, optrace_flatten(q), k, v, none) &&
               is_refused(OPTRACE_ERROR_SHAPE, q, k, v, blank(OPTRACE_BOOL, SHAPE(7, 5))),
           "shapes that do not fit are refused");
    tap_ok(is_refused(OPTRACE_ERROR_DTYPE, q, optrace_cast(k, OPTRACE_I8), v, none) &&
               is_refused(OPTRACE_ERROR_DTYPE, q, k, v, blank(OPTRACE_I32, SHAPE(5, 7))),
           "so are integers");
    optrace_exit(fake);
    optrace_exit(arena);
}

int main(void)
{
    if (!have_device())
        return 0;
    test_memory();
    test_rules();
    test_cases();
    test_growing_keys();
    return tap_done();
}
