/* What the parts of the optrace command share. */
#ifndef TOOLS_TOOL_H
#define TOOLS_TOOL_H

#include "format/findings.h"
#include "format/npy.h"

enum exit_status { EXIT_FINE, EXIT_FAULTY_PROGRAM, EXIT_BAD_INPUT, EXIT_DEVICE_FAILED };

enum command {
    COMMAND_DEVICES,
    COMMAND_RUN,
    COMMAND_CHECK,
    COMMAND_FIX,
    COMMAND_SHOW,
    COMMAND_RECORD
};

enum form { AS_NOTHING, AS_TEXT, AS_PLAN, AS_DOT, AS_SCHEDULE, AS_LOOPS, AS_OPENCL, AS_CUDA };

/* NAME=VALUE */
struct assignment {
    struct span name;
    const char *value;
};

struct assignments {
    ARRAY(struct assignment) list;
};

struct options {
    enum command command;
    bool wants_help, wants_version;
    const char *file, *output, *json, *sarif, *stats;
    enum form form;
    bool eager, prune, in_place;
    struct assignments sizes, inputs, outputs;
    char **watched; /* the program after '--', and its arguments */
    const char *suppressions, *new_suppressions, *timeline;
    bool repair, strict, no_page_guard;
};

/* In options.c. Says what is wrong, if anything is. */
bool read_options(int count, char **words, struct options *options);
void print_help(void);
void release_options(struct options *options);

/* In messages.c. These print the thread's error, clear it and give the exit status for it. */
enum exit_status report_error(const char *subject);
enum exit_status report_program_error(const struct program *program);
/* Prints the findings, and gives the exit status for them. The options, or null, may ask for files.
 */
enum exit_status report_findings(const struct findings *findings, const struct options *options);
/* Writes the files that the options ask for, and says why if that fails. See ot_report_sarif. */
bool save_report(const struct report *report, const json_t *failures,
                 const struct options *options);
/* Prints and empties a text, on stdout or stderr. */
void print_result(struct text *text);
void print_message(struct text *text);
/* Says why if it fails. */
bool save_text(const char *path, const struct text *text);
/* Says why by errno, and gives false. */
bool report_unwritable(const char *path);

/* In outputs.c. These say why if an output cannot be written, or would destroy another file. */
bool check_outputs(const struct options *options);
/* For a file whose name is known only after the run. */
bool check_extra_output(const struct options *options, const char *path);

/* In inspect.c. Surveys a program, and says why if that fails. */
enum exit_status survey_program(struct program *program, struct survey *survey);
enum exit_status inspect_program(struct program *program, const struct options *options);

enum exit_status list_devices(void);
enum exit_status run_program(struct program *program, const struct options *options);

/* In watch.c. Gives the command's exit status, which may be the program's own. */
int watch_program(const struct options *options);

/* In print_array.c. */
void print_array(struct span name, const struct npy_array *array);

#endif
