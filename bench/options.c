#include "options.h"

#include "workload.h"

enum { DEFAULT_ROUNDS = 8, MAX_ROUNDS = 100000 };

struct shared_options shared_options = {DEFAULT_ROUNDS, .peer_script = "bench/torch_peer.py"};

double number_argument(const char *option, double low, double high)
{
    char *end;
    double number = strtod(optarg, &end);
    if (!*end && number >= low && number <= high)
        return number;
    fprintf(stderr, "--%s takes %g to %g, not '%s'\n", option, low, high, optarg);
    exit_with_usage(EXIT_BAD_USAGE);
}

int next_own_option(int argc, char **argv, const struct option *known)
{
    for (;;) {
        int option = getopt_long(argc, argv, "h", known, NULL);
        if (option == 'r')
            shared_options.rounds = (int)number_argument("rounds", 1, MAX_ROUNDS);
        else if (option == 'y')
            shared_options.python = optarg;
        else if (option == 'p')
            shared_options.peer_script = optarg;
        else if (option == 'h' || option == '?')
            exit_with_usage(option == 'h' ? EXIT_SUCCESS : EXIT_BAD_USAGE);
        else
            return option;
    }
}
