/* Seeded random programs agree with the reference: eager, traced, replayed and with moved views.
 *
 * Usage: random_programs.test [FIRST_SEED COUNT [--no-eager]]
 * Most of the time goes into building the eager run's kernels, so long sweeps may leave it out.
 * Without arguments, ten seeds run with it and thirty more without. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "programs/check.h"
#include "programs/generator.h"
#include "support/tap.h"

static void test_seeds(uint64_t first, uint64_t count, bool eager, struct tally *tally)
{
    unsigned runs = RUN_TRACED | RUN_REPLAYED | RUN_MIRRORED | (eager ? RUN_EAGER : 0);
    for (uint64_t seed = first; seed - first < count; seed++) {
        struct program *program = generate_program(seed);
        if (!tap_ok(check_program(program, runs, tally), "seed %" PRIu64 ": %d statements, %s",
                    seed, program->count, program->race_free ? "race-free" : "no waits"))
            for (int i = 0; i < program->count; i++)
                print_statement(program, i);
        free_program(program);
    }
}

static bool parse_number(const char *text, uint64_t *number)
{
    char *end = NULL;
    *number = strtoull(text, &end, 10);
    return *text >= '0' && *text <= '9' && *end == '\0';
}

int main(int argc, char **argv)
{
    uint64_t first = 1, count = 10;
    bool eager = argc != 4 || strcmp(argv[3], "--no-eager") != 0;
    if (argc > 1 && (argc != (eager ? 3 : 4) || !parse_number(argv[1], &first) ||
                     !parse_number(argv[2], &count))) {
        fprintf(stderr, "usage: %s [FIRST_SEED COUNT [--no-eager]]\n", argv[0]);
        return 2;
    }
    if (argc == 1)
        keep_no_kernels();
    if (!have_device())
        return 0;
    struct tally tally = {0};
    test_seeds(first, count, eager, &tally);
    if (argc == 1)
        test_seeds(first + count, 30, false, &tally);
    tap_note("%" PRId64 " of %" PRId64 " elements had tight bounds", tally.tight, tally.compared);
    if (argc == 1)
        tap_ok(tally.tight * 10 > tally.compared * 9, "the reference bounds most elements tightly");
    return tap_done();
}
