/* What the conformance tests share. Most of them use vectors of one length, and move data with
 * optrace_write, because each new kernel costs a compilation. */
#ifndef T_CONFORMANCE_SUPPORT_H
#define T_CONFORMANCE_SUPPORT_H

#include <optrace.h>

#include "support/tap.h"

#define LIST_LENGTH(list) ((int)(sizeof(list) / sizeof *(list)))
#define SHAPE(...) LIST_LENGTH(((int64_t[]){__VA_ARGS__})), ((int64_t[]){__VA_ARGS__})
#define CURRENT optrace_current_stream()

enum { LENGTH = 64 };

/* Unsets the variables that would change a verdict, and turns a deadlock into a failure. */
void prepare_process(void);
/* The same; then it opens the device, or ends the process with a skip. */
void start_on_device(void);

/* False while an error is set. */
bool is_on_cuda(void);

/* This also fails if an error is set. Both print and clear the error. */
bool expect(bool passed, const char *name, ...) __attribute__((format(printf, 2, 3)));
/* The error must have that kind, and that text in its message. */
bool expect_error(const char *kind, const char *text, const char *name);
/* Whether the error has that kind. It is cleared. */
bool took_error(const char *kind);
/* Whether the text names the line of the file; or, with no line table, an address. */
bool names_place(const char *text, const char *file, int line);

/* An f32 vector of LENGTH elements, written on the current stream. */
optrace_tensor vector(float value);
/* These take f32 tensors of at most LENGTH elements. */
void put(optrace_tensor t, float value);
void put_on(optrace_stream stream, optrace_tensor t, float value);
bool holds(optrace_tensor t, float value);
bool holds_on(optrace_stream stream, optrace_tensor t, float value);

struct counts {
    int64_t launches, built, traces, hits, breaks, races, held;
};

struct counts counts_now(void);
struct counts counts_since(struct counts before);

/* A program of three phases can be cut into eager code and traces in several forms. */
enum { PHASES = 3, FORMS = 8 };
typedef void program_phase(int phase, const void *program);
void run_in_form(int form, program_phase *run, const void *program);
const char *form_name(int form);

/* A race handler that keeps stderr quiet; the counter still counts. */
void ignore_race(const optrace_race *race, void *user);

#endif
