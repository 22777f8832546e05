#include "options.h"

#include <errno.h>
#include <getopt.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static const char usage[] =
    "usage: generate FOLDER (--prompt TEXT | --tokens 1,2,3) [OPTION]...\n"
    "Continues a prompt with the GPT-2 or Llama model in FOLDER, as its hub stores it.\n"
    "\n"
    "  --prompt TEXT       print the text that follows, until the model ends it\n"
    "  --tokens 1,2,3      print the ids of the tokens that follow\n"
    "  -n COUNT            the number of new tokens (64)\n"
    "  --weights FORMAT    f32, f16, bf16, q8 or q4 (as they are stored)\n"
    "  --temperature T     sample at this temperature; 0 takes the likeliest token (0)\n"
    "  --top-k K           sample among the K likeliest tokens\n"
    "  --seed N            sample with this seed, to repeat a run\n"
    "  --stats F.json      write the speed and the memory of this run\n"
    "  --logits F          write each new token's logits to a safetensors file\n"
    "  --tokenize          only print the prompt's ids\n"
    "  --perplexity        only print the prompt's perplexity\n";

static const struct option known[] = {{"help", no_argument, NULL, 'h'},
                                      {"logits", required_argument, NULL, 'l'},
                                      {"perplexity", no_argument, NULL, 'x'},
                                      {"prompt", required_argument, NULL, 'p'},
                                      {"seed", required_argument, NULL, 'r'},
                                      {"stats", required_argument, NULL, 's'},
                                      {"temperature", required_argument, NULL, 'T'},
                                      {"tokenize", no_argument, NULL, 'z'},
                                      {"tokens", required_argument, NULL, 't'},
                                      {"top-k", required_argument, NULL, 'k'},
                                      {"weights", required_argument, NULL, 'w'},
                                      {0}};

static int64_t whole_number(const char *option, const char *text, int64_t least, int64_t most)
{
    char *end;
    errno = 0;
    long long number = strtoll(text, &end, 10);
    if (errno || end == text || *end || number < least || number > most)
        refuse("%s takes whole numbers from %lld to %lld, not '%s'", option, (long long)least,
               (long long)most, text);
    return number;
}

static double temperature_in(const char *text)
{
    char *end;
    double temperature = strtod(text, &end);
    if (end == text || *end || !isfinite(temperature) || temperature < 0)
        refuse("--temperature takes a number of 0 or more, not '%s'", text);
    return temperature;
}

static enum format format_in(const char *text)
{
    static const char *const names[] = {[FORMAT_F32] = "f32", "f16", "bf16", "q8", "q4"};
    for (enum format format = FORMAT_F32; format <= FORMAT_Q4; format++)
        if (strcmp(text, names[format]) == 0)
            return format;
    refuse("--weights takes f32, f16, bf16, q8 or q4, not '%s'", text);
}

static void add_tokens(struct tokens *tokens, char *text)
{
    char *rest;
    for (char *id = strtok_r(text, ", \n", &rest); id; id = strtok_r(NULL, ", \n", &rest))
        add_token(tokens, whole_number("--tokens", id, 0, INT32_MAX));
}

static void take_option(struct options *options, int letter)
{
    switch (letter) {
    case 'h':
        fputs(usage, stdout);
        exit(0);
    case 'k':
        options->sampling.top_k = whole_number("--top-k", optarg, 1, INT32_MAX);
        break;
    case 'l':
        options->logits = optarg;
        break;
    case 'n':
        options->count = whole_number("-n", optarg, 0, INT32_MAX);
        break;
    case 'p':
        options->prompt = optarg;
        break;
    case 'r':
        options->sampling.seed = whole_number("--seed", optarg, 0, INT64_MAX);
        break;
    case 's':
        options->stats = optarg;
        break;
    case 't':
        add_tokens(&options->tokens, optarg);
        break;
    case 'T':
        options->sampling.temperature = temperature_in(optarg);
        break;
    case 'w':
        options->format = format_in(optarg);
        break;
    case 'x':
        options->scores = true;
        break;
    case 'z':
        options->tokenizes = true;
        break;
    default:
        refuse("--help lists the options");
    }
}

struct options read_options(int count, char **words)
{
    struct options options = {.count = -1, .sampling = {.temperature = -1, .seed = -1}};
    for (int letter; (letter = getopt_long(count, words, "hn:", known, NULL)) != -1;)
        take_option(&options, letter);
    if (optind != count - 1 || !options.prompt == !options.tokens.count) {
        fputs(usage, stderr);
        exit(EXIT_BAD_INPUT);
    }
    options.folder = words[optind];
    if ((options.scores || options.tokenizes) && (options.stats || options.logits))
        refuse("--stats and --logits describe new tokens, and this run makes none");

    struct sampling *sampling = &options.sampling;
    if (sampling->temperature < 0)
        sampling->temperature = sampling->top_k || sampling->seed >= 0 ? 1 : 0;
    if (sampling->seed < 0) {
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        sampling->seed = (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
    }
    return options;
}
