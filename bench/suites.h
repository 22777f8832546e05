/* Library work that has no hand-written twin, timed against the device's floors. */
#ifndef BENCH_SUITES_H
#define BENCH_SUITES_H

/* Light chains over 2^24 floats, against a plain copy of them. */
void time_shapes(int rounds);
void time_products(int rounds);
/* The host's cost for a call, against an empty launch. */
void time_overheads(int rounds);

#endif
