/* The options that the benchmarks share. */
#ifndef BENCH_OPTIONS_H
#define BENCH_OPTIONS_H

#include <getopt.h>

extern struct shared_options {
    int rounds;
    const char *python, *peer_script; /* without the first, PyTorch is absent */
} shared_options;

/* For a program's own list and usage. */
#define SHARED_OPTIONS                                                                  \
    {"rounds", required_argument, NULL, 'r'}, {"python", required_argument, NULL, 'y'}, \
        {"peer", required_argument, NULL, 'p'},                                         \
    {                                                                                   \
        "help", no_argument, NULL, 'h'                                                  \
    }
#define SHARED_USAGE                                                        \
    "  --rounds N        the turns that each side gets\n"                   \
    "  --python PROGRAM  a Python that has PyTorch, to compare with that\n" \
    "  --peer FILE       its script (bench/torch_peer.py)\n"

/* Each program has its own. */
_Noreturn void exit_with_usage(int status);

/* Reads the shared options, and gives the next of the program's own, or -1. */
int next_own_option(int argc, char **argv, const struct option *known);
/* Gives the argument of the option that was just read. */
double number_argument(const char *option, double low, double high);

#endif
