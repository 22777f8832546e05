/* Trains the transformer of byte_model.c on any text file. It saves its weights and the optimiser's
 * state to a safetensors file, and goes on from that file when it is run again. */
#include "byte_model.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { EXIT_BAD_INPUT = 2, EXIT_LIBRARY_ERROR = 3 };
enum { STEPS_PER_LINE = 10, STEPS_PER_SAVE = 500, MAX_BATCH = 256, MAX_LENGTH = 4096 };

static const char usage[] =
    "usage: transformer TEXT [--state FILE] [--steps N] [--layers N] [--width N] [--length N]\n"
    "                        [--batch N]\n"
    "Trains until N steps are done in all (1000), on batches of 8 x 128 bytes, with 4 layers of\n"
    "width 256, a multiple of 64. FILE is saved every 500 steps and at the end, and training\n"
    "resumes from it if it exists.\n";

struct training {
    const char *text_path, *state_path;
    FILE *text;
    long text_bytes;
    int steps, batch;
    struct byte_model model;
};

static bool read_number(int *number, long least, long most)
{
    char *end;
    long value = strtol(optarg, &end, 10);
    *number = (int)value;
    return *optarg && !*end && value >= least && value <= most;
}

static bool read_options(struct training *training, int argc, char **argv)
{
    static const struct option options[] = {{"state", 1, NULL, 'f'},  {"steps", 1, NULL, 's'},
                                            {"layers", 1, NULL, 'l'}, {"width", 1, NULL, 'w'},
                                            {"batch", 1, NULL, 'b'},  {"length", 1, NULL, 'n'},
                                            {"help", 0, NULL, 'h'},   {0}};
    struct byte_model *model = &training->model;
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == 'h') {
            fputs(usage, stdout);
            exit(0);
        }
        if (option == 'f')
            training->state_path = optarg;
        else if (!(option == 's' && read_number(&training->steps, 0, INT32_MAX)) &&
                 !(option == 'l' && read_number(&model->layers, 1, MAX_LAYERS)) &&
                 !(option == 'w' && read_number(&model->width, HEAD_WIDTH, 1 << 14)) &&
                 !(option == 'b' && read_number(&training->batch, 1, MAX_BATCH)) &&
                 !(option == 'n' && read_number(&model->length, 1, MAX_LENGTH)))
            return false;
    }
    training->text_path = argv[optind];
    return optind + 1 == argc && model->width % HEAD_WIDTH == 0;
}

static bool open_text(struct training *training)
{
    FILE *text = training->text = fopen(training->text_path, "rb");
    bool is_open =
        text && fseek(text, 0, SEEK_END) == 0 && (training->text_bytes = ftell(text)) >= 0;
    if (is_open && training->text_bytes > training->model.length)
        return true;
    fprintf(stderr, "transformer: %s: %s\n", training->text_path,
            is_open ? "it is no longer than one sequence" : strerror(errno));
    return false;
}

/* The first save comes after hundreds of steps, which a mistyped path would lose. */
static bool can_save(const char *path)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", path ? path : "");
    if (!path || access(dirname(folder), W_OK) == 0)
        return true;
    fprintf(stderr, "transformer: %s: it cannot be saved: %s\n", path, strerror(errno));
    return false;
}

/* The places depend only on the step, so a run that resumes sees the batches that it would have. */
static bool read_batch(const struct training *training, optrace_tensor batch)
{
    static uint8_t bytes[MAX_BATCH * (MAX_LENGTH + 1)];
    size_t length = (size_t)training->model.length + 1, rows = (size_t)training->batch;
    for (size_t row = 0; row < rows; row++) {
        uint64_t draw =
            ((uint64_t)training->model.steps * rows + row) * UINT64_C(0x9e3779b97f4a7c15);
        long place = (long)((draw >> 16) % ((size_t)training->text_bytes - length + 1));
        if (fseek(training->text, place, SEEK_SET) != 0 ||
            fread(bytes + row * length, 1, length, training->text) != length) {
            fprintf(stderr, "transformer: %s: it cannot be read\n", training->text_path);
            return false;
        }
    }
    optrace_write(batch, bytes, rows * length);
    return true;
}

/* What the file holds. The last tensor is the number of steps. */
struct state {
    int count;
    optrace_tensor tensors[3 * MAX_PARAMETERS + 1];
    const char *names[3 * MAX_PARAMETERS + 1];
    char texts[3 * MAX_PARAMETERS][48];
};

static void list_state(struct state *state, const struct byte_model *model)
{
    const optrace_tensor *lists[] = {model->values, model->means, model->squares};
    const char *endings[] = {"", ".exp_avg", ".exp_avg_sq"};
    for (int at = 0; at < 3 * model->count; at++) {
        snprintf(state->texts[at], sizeof state->texts[at], "%s%s", model->names[at / 3],
                 endings[at % 3]);
        state->names[at] = state->texts[at];
        state->tensors[at] = lists[at % 3][at / 3];
    }
    state->count = 3 * model->count + 1;
    state->names[state->count - 1] = "steps";
    state->tensors[state->count - 1] = optrace_empty(OPTRACE_I64, 1, (int64_t[]){1});
}

static void save(const struct state *state, const struct training *training)
{
    if (!training->state_path)
        return;
    optrace_write(state->tensors[state->count - 1], &training->model.steps, sizeof(int64_t));
    optrace_safetensors_save(training->state_path, state->count, state->tensors, state->names);
}

static void resume(const struct state *state, struct training *training)
{
    optrace_safetensors file = optrace_safetensors_open(training->state_path);
    bool fits = optrace_safetensors_count(file) == state->count;
    for (int i = 0; fits && i < state->count; i++) {
        optrace_tensor stored = optrace_safetensors_load(file, state->names[i]);
        fits = optrace_numel(stored) == optrace_numel(state->tensors[i]);
        if (fits)
            optrace_copy(state->tensors[i], stored);
        optrace_free(stored);
    }
    optrace_free_safetensors(file);
    if (!fits)
        optrace_set_error("bad_argument", "the state is that of a model with other sizes");
    optrace_read(state->tensors[state->count - 1], &training->model.steps, sizeof(int64_t));
    if (!optrace_error())
        printf("Resuming after step %" PRId64 "\n", training->model.steps);
}

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static bool train(struct training *training)
{
    static struct state state;
    struct byte_model *model = &training->model;
    byte_model_start(model);
    list_state(&state, model);
    if (training->state_path && access(training->state_path, F_OK) == 0)
        resume(&state, training);
    optrace_tensor batch =
        optrace_empty(OPTRACE_U8, 2, (int64_t[]){training->batch, model->length + 1});
    if (!optrace_error())
        puts("  step     loss  ms a step");
    double since = seconds_now();
    for (int64_t shown = model->steps; model->steps < training->steps && !optrace_error();) {
        if (!read_batch(training, batch))
            return false;
        optrace_tensor loss = byte_model_train(model, batch);
        float value;
        if ((model->steps % STEPS_PER_LINE == 0 || model->steps == training->steps) &&
            optrace_read(loss, &value, sizeof value) == OPTRACE_OK) {
            printf("%6" PRId64 "  %7.4f  %9.1f\n", model->steps, value,
                   1e3 * (seconds_now() - since) / (double)(model->steps - shown));
            since = seconds_now();
            shown = model->steps;
        }
        optrace_free(loss);
        if (model->steps % STEPS_PER_SAVE == 0)
            save(&state, training);
    }
    save(&state, training);
    return true;
}

int main(int argc, char **argv)
{
    static struct training training = {
        .steps = 1000, .batch = 8, .model = {.layers = 4, .width = 256, .length = 128}};
    if (!read_options(&training, argc, argv)) {
        fputs(usage, stderr);
        return EXIT_BAD_INPUT;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    optrace_scope arena = optrace_enter_arena();
    bool has_read = open_text(&training) && can_save(training.state_path) && train(&training);
    optrace_exit(arena);
    if (training.text)
        fclose(training.text);
    const optrace_diagnostic *error = optrace_error();
    if (error)
        fprintf(stderr, "transformer: %s: %s\n", error->kind, error->message);
    return error ? EXIT_LIBRARY_ERROR : has_read ? 0 : EXIT_BAD_INPUT;
}
