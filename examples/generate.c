/* Continues a prompt with a language model, from the files that its hub stores.
 *
 * The models are in language/gpt2.c and language/llama.c, written in plain ops. No kernel is
 * written for them: the library fuses each step, and replays it as the cache grows. */
#include "language/options.h"
#include "language/stats.h"
#include "language/tokenizer.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { USUAL_COUNT = 64 };

struct run {
    struct options options;
    struct model model;
    struct tokenizer *tokenizer; /* null with --tokens */
    struct tokens prompt, endings;
    struct stats stats;
};

static void add_endings(struct tokens *endings, struct settings settings)
{
    json_t *ids = setting(settings, "eos_token_id");
    if (json_is_integer(ids))
        add_token(endings, json_integer_value(ids));
    for (size_t i = 0; i < json_array_size(ids); i++)
        add_token(endings, json_integer_value(json_array_get(ids, i)));
}

static bool ends_text(const struct run *run, int64_t token)
{
    for (int64_t i = 0; i < run->endings.count; i++)
        if (run->endings.ids[i] == token)
            return true;
    return false;
}

static void read_text_prompt(struct run *run, struct settings config)
{
    const char *folder = run->options.folder;
    run->tokenizer = read_tokenizer(folder);
    run->prompt = encode(run->tokenizer, run->options.prompt);
    json_t *start = setting(config, "bos_token_id");
    if (!run->prompt.count && !run->options.tokenizes && json_is_integer(start))
        add_token(&run->prompt, json_integer_value(start));
    add_endings(&run->endings, config);
    if (has_file(folder, "generation_config.json")) {
        struct settings generation = read_settings(folder, "generation_config.json");
        add_endings(&run->endings, generation);
        free_settings(generation);
    }
}

/* The last new token is never shown to the model, so it needs no position. */
static void check_lengths(struct run *run)
{
    const struct tokens *prompt = &run->prompt;
    const struct model *model = &run->model;
    if (prompt->count < 1 + run->options.scores)
        refuse("the prompt has too few tokens");
    for (int64_t i = 0; i < prompt->count; i++)
        if (prompt->ids[i] < 0 || prompt->ids[i] >= model->vocabulary)
            refuse("the prompt has the token %" PRId64 ", but the model's vocabulary has %" PRId64,
                   prompt->ids[i], model->vocabulary);
    int64_t room = model->max_positions - prompt->count + 1, *count = &run->options.count;
    if (*count < 0)
        *count = room > USUAL_COUNT ? USUAL_COUNT : room > 1 ? room : 1;
    if (run->options.scores)
        *count = 0;
    if (*count > room)
        refuse("%" PRId64 " tokens of prompt and %" PRId64
               " new ones do not fit the model's %" PRId64 " positions",
               prompt->count, *count, model->max_positions);
}

/* A hub's cache holds links, so the files are compared, and not their paths. */
static void spare_model(const char *folder, const char *output)
{
    struct stat written, other;
    DIR *files = output && stat(output, &written) == 0 ? opendir(folder) : NULL;
    for (const struct dirent *entry; files && (entry = readdir(files));) {
        const char *name = entry->d_name;
        bool is_input = strstr(name, "model") == name || strstr(name, "tokenizer") == name ||
                        strstr(name, "config.json");
        if (is_input && fstatat(dirfd(files), name, &other, 0) == 0 &&
            other.st_dev == written.st_dev && other.st_ino == written.st_ino)
            refuse("%s is the model's own %s: give the output another name", output, name);
    }
    if (files)
        closedir(files);
}

static void flush_output(void)
{
    if (fflush(stdout) != 0)
        refuse("cannot write the output: %s", strerror(errno));
}

static void generate(struct run *run)
{
    const struct options *options = &run->options;
    struct decoder decoder = {.model = &run->model, .sampling = options->sampling};
    if (options->logits)
        decoder.logits = optrace_empty(OPTRACE_F32, DIMS(options->count, run->model.vocabulary));
    if (options->prompt && isatty(STDOUT_FILENO))
        fputs(options->prompt, stdout);
    note_loaded(&run->stats, run->prompt.count);

    for (int64_t i = 0, token = 0; i < options->count; i++) {
        flush_output();
        token = i ? next_token(&decoder, &token, 1)
                  : next_token(&decoder, run->prompt.ids, run->prompt.count);
        note_token(&run->stats);
        if (ends_text(run, token))
            break;
        if (run->tokenizer)
            print_token(run->tokenizer, token);
        else
            printf("%s%" PRId64, i ? " " : "", token);
    }
    if (run->tokenizer)
        finish_printing(run->tokenizer);
    putchar('\n');
    if (options->logits) {
        optrace_tensor logits = optrace_narrow(decoder.logits, 0, 0, decoder.steps);
        optrace_safetensors_save(options->logits, 1, &logits, (const char *[]){"logits"});
    }
}

static void run_model(struct run *run)
{
    const struct options *options = &run->options;
    check_lengths(run);
    optrace_scope arena = optrace_enter_arena(); /* owns the weights and the caches */
    load_model(&run->model, options->folder, options->format, run->prompt.count + options->count);
    if (options->scores)
        printf("%.4f\n", perplexity_of(&run->model, run->prompt.ids, run->prompt.count));
    else
        generate(run);
    optrace_exit(arena);
    stop_on_library_error();
}

int main(int argc, char **argv)
{
    static struct run run;
    run.stats = start_stats();
    run.options = read_options(argc, argv);
    const struct options *options = &run.options;
    spare_model(options->folder, options->stats);
    spare_model(options->folder, options->logits);

    struct settings config = read_settings(options->folder, "config.json");
    run.model = configure_model(config);
    if (options->prompt)
        read_text_prompt(&run, config);
    else
        run.prompt = options->tokens;
    free_settings(config);

    if (options->tokenizes) {
        for (int64_t i = 0; i < run.prompt.count; i++)
            printf("%s%" PRId64, i ? " " : "", run.prompt.ids[i]);
        putchar('\n');
    } else {
        run_model(&run);
    }
    flush_output();
    finish_stats(&run.stats, &run.model, options->stats);
    free_tokenizer(run.tokenizer);
    free_model(&run.model);
    free(run.prompt.ids);
    free(run.endings.ids);
    return 0;
}
