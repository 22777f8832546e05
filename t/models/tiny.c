/* The generation example's models against plain C. OPTRACE_TEST_ALL=1 tries every format.
 * With a folder and a family as arguments, it only writes that model there, and prints a prompt and
 * the tokens that follow it. */
#include "../../examples/language/decoder.h"
#include "conformance/process.h"
#include "models/reference.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { PROMPT = 5, LENGTH_RUN = 12 };

static int64_t tokens[POSITIONS] = {7, 299, 0, 41, 41, 180, 3, 77, 250, 8, 120, 64};
static double wanted[POSITIONS][VOCABULARY];

static int64_t likeliest(const double *logits)
{
    int64_t best = 0;
    for (int64_t token = 0; token < VOCABULARY; token++)
        best = logits[token] > logits[best] ? token : best;
    return best;
}

static struct model load_tiny(struct tiny_model tiny, enum format format)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/%s", scratch_folder(), tiny.is_llama ? "llama" : "gpt2");
    run_reference(tiny, tokens, LENGTH_RUN, wanted);
    if (mkdir(folder, 0777) == 0)
        expect(write_model(folder), "the model is written");
    struct settings config = read_settings(folder, "config.json");
    struct model model = configure_model(config);
    free_settings(config);
    load_model(&model, folder, format, POSITIONS);
    return model;
}

/* The model is shown the reference's tokens, whatever it chooses. */
static void test_steps(const struct model *model, const char *name, int steps, double tolerance)
{
    static float got[POSITIONS][VOCABULARY];
    struct decoder decoder = {
        .model = model,
        .logits = optrace_empty(OPTRACE_F32, 2, (int64_t[]){POSITIONS, VOCABULARY})};
    int64_t chosen[POSITIONS], built = 0;
    for (int step = 0; step < steps; step++) {
        built = step <= 5 ? optrace_counter("kernels_built") : built;
        chosen[step] = next_token(&decoder, tokens + decoder.position, step ? 1 : PROMPT);
    }
    bool builds_no_more = steps <= 5 || built == optrace_counter("kernels_built");
    optrace_read(optrace_narrow(decoder.logits, 0, 0, steps), got, (size_t)steps * sizeof *got);
    double worst = 0;
    bool chooses_well = true;
    for (int step = 0; step < steps; step++) {
        const double *right = wanted[PROMPT - 1 + step];
        chooses_well &= right[chosen[step]] >= right[likeliest(right)] - tolerance;
        for (int token = 0; token < VOCABULARY; token++) {
            double miss = fabs(got[step][token] - right[token]);
            worst = miss > worst || isnan(miss) ? miss : worst;
        }
    }
    expect(worst <= tolerance && chooses_well && builds_no_more,
           "%s: %d steps have the reference's logits, within %.1g, and its tokens", name, steps,
           worst);
}

static void test_perplexity(const struct model *model, const char *name)
{
    double loss = 0;
    for (int t = 0; t + 1 < LENGTH_RUN; t++) {
        double total = 0;
        for (int token = 0; token < VOCABULARY; token++)
            total += exp(wanted[t][token]);
        loss += (log(total) - wanted[t][tokens[t + 1]]) / (LENGTH_RUN - 1);
    }
    expect(fabs(log(perplexity_of(model, tokens, LENGTH_RUN)) - loss) < 1e-4, "%s: the perplexity",
           name);
}

/* Draws from the latest reference's logits, with several seeds and at several positions. */
static void test_sampling(void)
{
    enum { DRAWS = 1000, TOP = 3 };
    const double temperature = 0.5, *logits = wanted[PROMPT - 1];
    float rounded[VOCABULARY];
    for (int token = 0; token < VOCABULARY; token++)
        rounded[token] = (float)logits[token];
    int counts[VOCABULARY] = {0};
    for (int64_t draw = 0, token = 0; draw < DRAWS; draw++, counts[token]++) {
        optrace_scope trace = optrace_enter_trace("draw");
        optrace_tensor row = optrace_empty(OPTRACE_F32, SHAPE(1, VOCABULARY));
        optrace_write(row, rounded, sizeof rounded);
        optrace_read(choose_token(row, (struct sampling){temperature, TOP, draw / 30}, draw % 30),
                     &token, sizeof token);
        optrace_exit(trace);
    }
    double shares[VOCABULARY], total = 0;
    for (int token = 0; token < VOCABULARY; token++) {
        int likelier = 0;
        for (int other = 0; other < VOCABULARY; other++)
            likelier += logits[other] > logits[token];
        total += shares[token] = likelier < TOP ? exp(logits[token] / temperature) : 0;
    }
    bool fits = true;
    for (int token = 0; token < VOCABULARY; token++) {
        double share = shares[token] / total;
        fits &= fabs(counts[token] - DRAWS * share) <=
                (share > 0) + 4 * sqrt(DRAWS * share * (1 - share));
    }
    expect(fits, "samples follow the tempered shares of the likeliest tokens");
}

static void test_model(bool is_llama, enum format format, bool tests_all)
{
    static const char *const formats[] = {"as stored", "f32", "f16", "bf16", "q8", "q4"};
    char name[32];
    snprintf(name, sizeof name, "%s, %s", is_llama ? "Llama" : "GPT-2", formats[format]);
    optrace_scope arena = optrace_enter_arena();
    struct model model = load_tiny((struct tiny_model){is_llama, formats[format]}, format);
    /* With quantised weights the cache is in f16, and a tie may be rounded either way. */
    test_steps(&model, name,
               tests_all || is_llama ? LENGTH_RUN - PROMPT + 1 : 1 + (format == AS_STORED),
               format >= FORMAT_Q8 ? 0.05 : 2e-4);
    if (format == AS_STORED && tests_all)
        test_perplexity(&model, name);
    optrace_exit(arena);
    free_model(&model);
}

static int write_and_continue(const char *folder, bool is_llama)
{
    for (int t = 0; t < LENGTH_RUN; t++) {
        if (t >= PROMPT) {
            run_reference((struct tiny_model){is_llama, "f32"}, tokens, t, wanted);
            tokens[t] = likeliest(wanted[t - 1]);
        }
        printf("%d%c", (int)tokens[t], t == PROMPT - 1 || t == LENGTH_RUN - 1 ? '\n' : ' ');
    }
    return !write_model(folder);
}

int main(int argc, char **argv)
{
    if (argc == 3)
        return write_and_continue(argv[1], strcmp(argv[2], "llama") == 0);
    start_on_device();
    bool tests_all = getenv("OPTRACE_TEST_ALL");
    for (int is_llama = 0; is_llama < 2; is_llama++)
        for (enum format format = AS_STORED; format <= FORMAT_Q4; format++)
            if (tests_all || format == AS_STORED || (format == FORMAT_Q4 && !is_llama))
                test_model(is_llama, format, tests_all);
    test_sampling();
    return tap_done();
}
