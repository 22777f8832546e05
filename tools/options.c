/* Reads the command line. */
#include "tool.h"

#include "safetensors/reader.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>

static const char *const command_names[] = {"devices", "run",    "check", "fix",
                                            "show",    "record", NULL};
static const char *const form_names[] = {"text",  "plan",   "dot",  "schedule",
                                         "loops", "opencl", "cuda", NULL};

static const struct option known_options[] = {
    {"as", required_argument, NULL, 'a'},
    {"eager", no_argument, NULL, 'e'},
    {"help", no_argument, NULL, 'h'},
    {"in", required_argument, NULL, 'i'},
    {"in-place", no_argument, NULL, 'I'},
    {"json", required_argument, NULL, 'j'},
    {"no-page-guard", no_argument, NULL, 'G'},
    {"out", required_argument, NULL, 'O'},
    {"output", required_argument, NULL, 'o'},
    {"prune", no_argument, NULL, 'p'},
    {"repair", no_argument, NULL, 'r'},
    {"sarif", required_argument, NULL, 'F'},
    {"size", required_argument, NULL, 'n'},
    {"stats", required_argument, NULL, 's'},
    {"strict", no_argument, NULL, 'S'},
    {"suppressions", required_argument, NULL, 'u'},
    {"timeline", required_argument, NULL, 't'},
    {"version", no_argument, NULL, 'V'},
    {"write-suppressions", required_argument, NULL, 'w'},
    {0},
};

/* By the letters above. */
static const char *const options_of_command[] = {
    [COMMAND_DEVICES] = "n", [COMMAND_RUN] = "neiOst", [COMMAND_CHECK] = "njF",
    [COMMAND_FIX] = "npoI",  [COMMAND_SHOW] = "na",    [COMMAND_RECORD] = "nojrSutFGw"};
static const char options_of_watched_check[] = "njrSutFGw";

void print_help(void)
{
    fputs("Usage: optrace COMMAND [FILE] [OPTION]...\n"
          "Runs, checks and fixes .optrace programs. Only run and a PROGRAM need a device.\n"
          "\n"
          "  devices               list the back ends and their devices\n"
          "  run FILE              run the file as one trace, and print its outputs\n"
          "    --in NAME=F.npy       give an input its values\n"
          "    --out NAME=F.npy      write an output to a file instead of printing it\n"
          "    --in F.safetensors    fill the inputs from the tensors of their names\n"
          "    --out F.safetensors   write the outputs to one file; both also take NAME=\n"
          "    --eager               run op by op\n"
          "    --stats F.json        write the counters\n"
          "    --timeline F.json     write what ran when, as Chrome trace JSON\n"
          "  check FILE            report races and other faults\n"
          "    --json F.json         write the findings too\n"
          "    --sarif F.sarif       write them as SARIF, for a CI service\n"
          "  fix FILE              print the file with the missing waits added\n"
          "    -o F                  write it to a file instead\n"
          "    --in-place            replace FILE with it\n"
          "    --prune               also drop the needless waits\n"
          "  show FILE --as FORM   print the program (text), its plan (plan), its picture\n"
          "                        (dot), the compiler's steps (schedule, loops) or its\n"
          "                        kernels (opencl, cuda)\n"
          "  check -- PROGRAM...   run an OpenCL program, and report its races\n"
          "    --json F.json         write the findings too\n"
          "    --sarif F.sarif       write them as SARIF, for a CI service\n"
          "    --strict              fail on warnings too\n"
          "    --suppressions F      hide the findings that a file lists\n"
          "    --write-suppressions F  write a file that hides today's findings\n"
          "    --no-page-guard       protect no pages, as under a debugger\n"
          "    --repair              add the missing waits as the program runs\n"
          "    --timeline F.json     write what ran when, as Chrome trace JSON\n"
          "  record -o FILE -- PROGRAM...\n"
          "                        the same, and write its commands as a .optrace file\n"
          "\n"
          "  --size NAME=N         give a symbol its value\n"
          "  -h, --help            print this\n"
          "  --version             print the version\n"
          "\n"
          "The FILE '-' is standard input. No output may be an input or another output.\n"
          "Exit status: 0 fine, 1 errors found in the program, 2 bad input or usage,\n"
          "3 the device failed. With a PROGRAM: 1 if errors were found, 2 if it was not\n"
          "fully checked, and otherwise its own.\n",
          stdout);
}

PRINTF_LIKE(2, 3) static bool refuse(const char *hint, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("optrace: error: ", stderr);
    vfprintf(stderr, format, arguments);
    fprintf(stderr, "\n  hint: %s\n",
            hint ? hint : "'optrace --help' lists the commands and options");
    va_end(arguments);
    return false;
}

static bool choose(const char *word, const char *const *names, const char *noun, int *choice)
{
    struct nearest nearest = {.typed = {word, word + strlen(word)}};
    for (*choice = 0; names[*choice]; ++*choice) {
        if (strcmp(word, names[*choice]) == 0)
            return true;
        ot_nearest_offer(&nearest, names[*choice]);
    }
    return refuse(ot_nearest_hint(&nearest, NULL), "unknown %s '%.80s'", noun, word);
}

static bool assign(struct assignments *assignments, const char *option, const char *form)
{
    const char *sign = strchr(optarg, '=');
    if (!sign || sign == optarg || !sign[1])
        return refuse(NULL, "--%s takes %s, not '%.80s'", option, form, optarg);
    return ARRAY_PUSH(assignments->list, (struct assignment){{optarg, sign}, sign + 1}) ||
           refuse(NULL, "%s", ot_error_cause());
}

/* A file of named tensors needs no NAME, and then gets an empty one. */
static bool assign_file(struct assignments *assignments, const char *option)
{
    if (strchr(optarg, '=') || !ot_is_safetensors_path(optarg))
        return assign(assignments, option, "NAME=F.npy or [NAME=]F.safetensors");
    return ARRAY_PUSH(assignments->list, (struct assignment){{optarg, optarg}, optarg}) ||
           refuse(NULL, "%s", ot_error_cause());
}

static bool assign_size(struct assignments *sizes)
{
    if (!assign(sizes, "size", "NAME=N"))
        return false;
    const char *value = sizes->list.items[sizes->list.count - 1].value;
    return (strlen(value) <= 18 && !value[strspn(value, "0123456789")]) ||
           refuse("write it in digits alone, as in --size n=4096",
                  "the size '%.80s' is no whole number from 0 to 10^18", value);
}

static bool refuse_option(const char *word)
{
    const char *name = word + strspn(word, "-");
    struct nearest nearest = {.typed = {name, name + strcspn(name, "=")}};
    for (const struct option *option = known_options; option->name; option++)
        ot_nearest_offer(&nearest, option->name);
    if (nearest.name && nearest.distance == 0 && strchr(name, '='))
        return refuse(NULL, "--%s takes no value", nearest.name);
    if (nearest.name)
        snprintf(nearest.hint, sizeof nearest.hint, "did you mean '--%s'?", nearest.name);
    return refuse(nearest.name ? nearest.hint : NULL, "unknown option '%.80s'", word);
}

static bool take_option(int letter, const char *word, struct options *options)
{
    int form;
    switch (letter) {
    case 'a':
        if (!choose(optarg, form_names, "form", &form))
            return false;
        options->form = (enum form)(AS_TEXT + form);
        return true;
    case 'e':
        return options->eager = true;
    case 'F':
        return (options->sarif = optarg);
    case 'G':
        return options->no_page_guard = true;
    case 'w':
        return (options->new_suppressions = optarg);
    case 'h':
        return options->wants_help = true;
    case 'i':
        return assign_file(&options->inputs, "in");
    case 'I':
        return options->in_place = true;
    case 'j':
        return (options->json = optarg);
    case 'n':
        return assign_size(&options->sizes);
    case 'o':
        return (options->output = optarg);
    case 'O':
        return ot_has_suffix(optarg, SAFETENSORS_INDEX_SUFFIX)
                   ? refuse("write to one F.safetensors", "--out writes no shards")
                   : assign_file(&options->outputs, "out");
    case 'p':
        return options->prune = true;
    case 'r':
        return options->repair = true;
    case 'S':
        return options->strict = true;
    case 't':
        return (options->timeline = optarg);
    case 'u':
        return (options->suppressions = optarg);
    case 's':
        return (options->stats = optarg);
    case 'V':
        return options->wants_version = true;
    case ':':
        return refuse(NULL, "%.80s needs a value", word);
    default:
        return refuse_option(word);
    }
}

static bool check_watch(const char *const *operands, int count, const struct options *options)
{
    if (options->command != COMMAND_CHECK && options->command != COMMAND_RECORD)
        return refuse("write ./-name for a file whose name starts with a dash",
                      "'%s' runs no program after '--'", operands[0]);
    if (count > 1 || !options->watched)
        return refuse("write the options, then --, then the program and its arguments",
                      "'%s' takes a program, and only after '--'", operands[0]);
    return options->command == COMMAND_CHECK || options->output ||
           refuse(NULL, "'record' needs -o FILE");
}

static bool check_command(const char *const *operands, int count, const bool *is_given,
                          struct options *options)
{
    int command;
    if (count == 0)
        return refuse(NULL, "no command is given");
    if (!choose(operands[0], command_names, "command", &command))
        return false;
    options->command = (enum command)command;
    bool checks_program = command == COMMAND_CHECK && options->watched;
    const char *taken = checks_program ? options_of_watched_check : options_of_command[command];
    for (const struct option *option = known_options; option->name; option++)
        if (is_given[option->val] && !strchr(taken, option->val))
            return refuse(command == COMMAND_CHECK ? "'check FILE' and 'check -- PROGRAM' differ "
                                                     "in their options: see 'optrace --help'"
                                                   : NULL,
                          "'%s' does not take --%s", operands[0], option->name);
    if (options->watched || command == COMMAND_RECORD)
        return check_watch(operands, count, options);
    int wanted = command == COMMAND_DEVICES ? 1 : 2;
    if (count < wanted)
        return refuse(NULL, "'%s' needs a file", operands[0]);
    if (count > wanted)
        return refuse(NULL, "'%s' takes %s file, so '%.80s' is too much", operands[0],
                      wanted == 1 ? "no" : "one", operands[wanted]);
    options->file = operands[1];
    if (options->in_place && options->output)
        return refuse(NULL, "'fix' takes -o or --in-place, not both");
    if (options->in_place && options->file && strcmp(options->file, "-") == 0)
        return refuse("write -o FILE", "--in-place cannot replace standard input");
    return command != COMMAND_SHOW || options->form != AS_NOTHING ||
           refuse("the forms are text, plan, dot, schedule, loops, opencl and cuda",
                  "'show' needs --as FORM");
}

bool read_options(int count, char **words, struct options *options)
{
    bool is_given[128] = {false};
    const char *operands[3] = {NULL};
    int operand_count = 0;
    /* The leading '-' keeps the words in order, whatever POSIXLY_CORRECT says. */
    for (int at = optind, letter;
         (letter = getopt_long(count, words, "-:ho:", known_options, NULL)) != -1; at = optind) {
        is_given[letter] = true;
        if (letter != 1 && !take_option(letter, words[at], options))
            return false;
        if (letter == 1 && operand_count < (int)COUNT_OF(operands))
            operands[operand_count++] = optarg;
    }
    if (optind < count)
        options->watched = words + optind;
    options->wants_help |= operand_count && strcmp(operands[0], "help") == 0;
    return options->wants_help || options->wants_version ||
           check_command(operands, operand_count, is_given, options);
}

void release_options(struct options *options)
{
    ARRAY_RELEASE(options->sizes.list);
    ARRAY_RELEASE(options->inputs.list);
    ARRAY_RELEASE(options->outputs.list);
}
