/* Rotary position embeddings. Element i of a head and the one half a head later form a pair, which
 * is turned by the token's position times a frequency that falls with i. */
#ifndef LANGUAGE_ROTARY_H
#define LANGUAGE_ROTARY_H

#include "input.h"

#include <optrace.h>

struct rotary {
    double base;
    /* For a longer context, frequencies are divided by the factor. With Llama 3's scaling that goes
     * only for those that turn fewer than `slow` times in the original context, and fades out at
     * `fast`. */
    double factor, original_length, slow, fast;
    optrace_tensor matrices; /* f32[positions, 2, 2, pairs] */
};

struct rotary configure_rotary(struct settings config);
void tabulate_rotary(struct rotary *rotary, int64_t positions, int64_t head_width);
/* x is [tokens, heads, width], for the tokens from `position` on. */
optrace_tensor rotate(const struct rotary *rotary, optrace_tensor x, int64_t position);

#endif
