/* optrace_attention against PyTorch's scaled_dot_product_attention. */
#include "peer.h"
#include "report.h"
#include "suites.h"
#include "traced.h"

#include <math.h>
#include <string.h>

/* Training takes the gradients too. PyTorch always has f32, since its f16 is far slower on a CPU.
 */
static const struct work {
    const char *name, *form;
    int batches, heads, key_heads, queries, keys, width;
    bool has_half_keys;
} works[] =
    {
        {"a prompt", "causal", 1, 12, 12, 128, 128, 64, false},
        {"a prompt", "causal", 1, 12, 12, 1024, 1024, 64, false},
        {"a prompt", "plain", 1, 12, 12, 1024, 1024, 64, false},
        {"a prompt", "masked", 1, 12, 12, 512, 512, 64, false},
        {"a prompt", "causal", 1, 32, 8, 512, 512, 128, false},
        {"decoding", "plain", 1, 12, 12, 1, 192, 64, false},
        {"decoding", "plain", 1, 9, 3, 1, 1024, 64, false},
        {"decoding from f16", "plain", 1, 9, 3, 1, 1024, 64, true},
        {"decoding", "plain", 1, 32, 8, 1, 4096, 128, false},
        {"decoding", "plain", 1, 1, 1, 1, 32768, 64, false},
        {"training", "causal", 8, 4, 4, 128, 128, 64, false},
        {"training", "causal", 1, 12, 12, 1024, 1024, 64, false},
},
  *work;

enum { Q, K, V, INPUTS };
static optrace_tensor inputs[INPUTS], mask;

static bool is_training(void)
{
    return strcmp(work->name, "training") == 0;
}

static optrace_tensor attend(void)
{
    return optrace_attention(inputs[Q], inputs[K], inputs[V], mask, strstr(work->form, "causal"),
                             1 / sqrt(work->width));
}

static void step(int k)
{
    (void)k;
    bool trains = is_training();
    optrace_scope arena = optrace_enter_arena(), trace = optrace_enter_trace("attention");
    optrace_scope tape = trains ? optrace_enter_grad(INPUTS, inputs) : optrace_enter_null();
    optrace_tensor result = optrace_keep(attend()), gradients[INPUTS] = {{0}};
    if (trains)
        optrace_backward(result, inputs[Q], gradients);
    for (int i = 0; trains && i < INPUTS; i++)
        optrace_keep(gradients[i]);
    optrace_exit(tape);
    optrace_exit(trace);
    optrace_exit(arena);
}

static void make_inputs(void)
{
    for (int i = 0; i < INPUTS; i++) {
        int64_t shape[] = {work->batches, i == Q ? work->heads : work->key_heads,
                           i == Q ? work->queries : work->keys, work->width};
        inputs[i] = optrace_rand(i != Q && work->has_half_keys ? OPTRACE_F16 : OPTRACE_F32, 4,
                                 shape, optrace_scalar_int(i));
    }
    mask = (optrace_tensor){0};
    if (strstr(work->form, "masked"))
        mask = optrace_gt(optrace_rand(OPTRACE_F32, 2, (int64_t[]){work->queries, work->keys},
                                       optrace_scalar_int(INPUTS)),
                          optrace_scalar(0.3));
}

/* The last query of the first head, in plain ops. */
static void check_result(void)
{
    optrace_tensor first[INPUTS], got = optrace_select(optrace_select(attend(), 0, 0), 0, 0);
    for (int i = 0; i < INPUTS; i++)
        first[i] = optrace_cast(optrace_select(optrace_select(inputs[i], 0, 0), 0, 0), OPTRACE_F32);
    optrace_tensor scores = optrace_matmul(first[K], optrace_select(first[Q], 0, -1));
    scores = optrace_div(scores, optrace_scalar(sqrt(work->width)));
    if (mask.id)
        scores = optrace_where(optrace_select(mask, 0, -1), scores, optrace_scalar(-INFINITY));
    optrace_tensor wanted = optrace_matmul(optrace_softmax(scores, 0), first[V]);
    float error = NAN;
    optrace_read(optrace_amax(optrace_abs(optrace_sub(wanted, optrace_select(got, 0, -1))), 0),
                 &error, sizeof error);
    traced_finish();
    if (!(error <= 1e-4)) {
        fprintf(stderr, "ratios: attention is %g away from that of plain ops\n", error);
        exit(EXIT_WRONG_RESULT);
    }
}

void time_attention(int rounds)
{
    report_table("Attention", "Work | Form | Batch × heads / key heads | Queries × keys × width | "
                              "µs | × PyTorch | Target");
    for (work = works; work < works + COUNT(works); work++) {
        optrace_scope arena = optrace_enter_arena();
        make_inputs();
        check_result();
        peer_set_up("attention %s %d %d %d %d %d %d %d", work->form, is_training(), work->batches,
                    work->heads, work->key_heads, work->queries, work->keys, work->width);
        struct variant variants[] = {through_library(step), in_peer("builtin")};
        time_in_turns(variants, COUNT(variants), rounds);
        report_row("%s | %s | %d × %d / %d | %d × %d × %d", work->name, work->form, work->batches,
                   work->heads, work->key_heads, work->queries, work->keys, work->width);
        report_number(variants[0].microseconds);
        report_ratio(variants[0].microseconds / variants[1].microseconds, 1, "attention / PyTorch");
        report_text("1");
        optrace_exit(arena);
        optrace_empty_cache();
    }
}
