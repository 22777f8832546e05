/* The optrace command. */
#include "tool.h"

#include "core/settings.h"
#include "trace/context.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static enum exit_status work_on_file(const struct options *options)
{
    struct program program;
    bool ok = ot_program_load(&program, options->file);
    for (uint32_t i = 0; ok && i < options->sizes.list.count; i++) {
        const struct assignment *size = &options->sizes.list.items[i];
        ok = ot_program_set_symbol(&program, size->name, strtoll(size->value, NULL, 10));
    }
    enum exit_status status;
    if (!ok)
        status = report_program_error(&program);
    else if (options->command == COMMAND_RUN)
        status = run_program(&program, options);
    else
        status = inspect_program(&program, options);
    ot_program_release(&program);
    return status;
}

static int work(const struct options *options)
{
    if (options->wants_help)
        print_help();
    else if (options->wants_version)
        printf("optrace %s\n", optrace_version());
    else if (!check_outputs(options))
        return EXIT_BAD_INPUT;
    else if (options->watched)
        return watch_program(options);
    else if (!ot_check_settings())
        return (int)report_error("optrace");
    else
        return (int)(options->command == COMMAND_DEVICES ? list_devices() : work_on_file(options));
    return EXIT_FINE;
}

int main(int count, char **words)
{
    /* With OPTRACE_DUMP still set, a dump of this process would replace the file that it reads. */
    current_context()->dumps = false;
    struct options options = {0};
    int status = read_options(count, words, &options) ? work(&options) : EXIT_BAD_INPUT;
    release_options(&options);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        fprintf(stderr, "optrace: error: cannot write the output: %s\n", strerror(errno));
        return EXIT_BAD_INPUT;
    }
    return status;
}
