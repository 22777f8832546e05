/* Makes seeded random programs that lean towards what breaks a fusing compiler. */
#ifndef T_PROGRAMS_GENERATOR_H
#define T_PROGRAMS_GENERATOR_H

#include "programs/program.h"

struct program *generate_program(uint64_t seed);

/* The rest is shared by the generator's own files. */

struct generator {
    struct program *program;
    uint64_t state;
    optrace_dtype usual_dtype;
    int64_t max_elements;
    bool freed[MAX_STATEMENTS];
};

/* From low to high, both included. */
int pick(struct generator *g, int64_t low, int64_t high);
bool chance(struct generator *g, int percent);
const struct ref_tensor *tensor_of(const struct generator *g, int t);
bool is_live(const struct generator *g, int t);

/* Half of the time it is counted from the end. */
int pick_axis(struct generator *g, int rank);
optrace_dtype pick_dtype(struct generator *g);
int64_t pick_size(struct generator *g);
struct ref_shape pick_shape(struct generator *g);
struct data pick_data(struct generator *g);
/* A live tensor, most often a recent one. */
int pick_tensor(struct generator *g);

/* These may append statements. */
int new_tensor(struct generator *g, optrace_dtype dtype, struct ref_shape shape);
int random_view(struct generator *g, int t);
/* Some of t's elements in the given shape, or -1 if it has too few. */
int carve(struct generator *g, int t, struct ref_shape shape);
/* A tensor of this shape, which is often a view of an old one. */
int tensor_shaped(struct generator *g, struct ref_shape shape);
/* A tensor or a scalar that broadcasts to this shape. */
int operand_for(struct generator *g, struct ref_shape shape);

/* Gives the same program with the waits that make it race-free, and frees the old one. */
struct program *add_waits(struct program *racy);

#endif
