/* Runs a program in the library, and compares what it gives with the reference interpreter. */
#ifndef T_PROGRAMS_CHECK_H
#define T_PROGRAMS_CHECK_H

#include "programs/program.h"

enum run {
    RUN_EAGER = 1,
    RUN_TRACED = 2,
    RUN_REPLAYED = 4, /* traced again with new data and scalars, which must hit the cache */
    RUN_MIRRORED = 8  /* traced again with its views at other offsets */
};

/* Elements compared so far, and those of them whose bounds were tight. */
struct tally {
    int64_t compared, tight;
};

/* Differences are printed as TAP notes. */
bool check_program(const struct program *program, unsigned runs, struct tally *tally);

/* One TAP test, which traces and replays the program and then frees it. It also fails if the
 * reference left more than a tenth of the elements without tight bounds. */
void test_program(struct program *program, const char *subject, const char *detail);

/* Whether to run a numbered case in a dtype. To save time, f16 and bf16 take the cases in turn, and
 * so do u8 and i8, unless OPTRACE_TEST_ALL is set. */
bool takes_case(optrace_dtype dtype, int number);

/* Turns the disk cache off, before the first call. To save a kernel, PoCL compiles it again. */
void keep_no_kernels(void);

/* Prints a TAP plan that skips everything if there is no device. */
bool have_device(void);

#endif
