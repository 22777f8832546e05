/* TAP output for the C tests. The plan is printed last. */
#ifndef T_TAP_H
#define T_TAP_H

#include <stdbool.h>
#include <stdint.h>

bool tap_ok(bool passed, const char *name, ...) __attribute__((format(printf, 2, 3)));
bool tap_equal(int64_t got, int64_t wanted, const char *name);
void tap_skip(const char *reason);
void tap_note(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Gives main's exit status. */
int tap_done(void);

#endif
