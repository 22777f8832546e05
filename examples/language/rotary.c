#include "rotary.h"

#include "matrix.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* (a, b) becomes a * (cos, sin) + b * (-sin, cos) */
optrace_tensor rotate(const struct rotary *rotary, optrace_tensor x, int64_t position)
{
    int64_t tokens = optrace_size(x, 0), heads = optrace_size(x, 1);
    optrace_tensor pairs = optrace_reshape(x, DIMS(tokens, heads, 2, -1));
    optrace_tensor matrices = optrace_narrow(rotary->matrices, 0, position, tokens);
    optrace_tensor from_a =
        optrace_mul(optrace_narrow(pairs, 2, 0, 1), optrace_narrow(matrices, 1, 0, 1));
    optrace_tensor from_b =
        optrace_mul(optrace_narrow(pairs, 2, 1, 1), optrace_narrow(matrices, 1, 1, 1));
    return optrace_reshape(optrace_add(from_a, from_b), DIMS(tokens, heads, -1));
}

static double frequency_of(const struct rotary *rotary, int64_t pair, int64_t pairs)
{
    double frequency = pow(rotary->base, -(double)pair / (double)pairs), unscaled = 0;
    if (rotary->original_length > 0) {
        double turns = rotary->original_length * frequency / (2 * M_PI);
        unscaled = fmin(fmax((turns - rotary->slow) / (rotary->fast - rotary->slow), 0), 1);
    }
    return frequency * (unscaled + (1 - unscaled) / rotary->factor);
}

void tabulate_rotary(struct rotary *rotary, int64_t positions, int64_t head_width)
{
    int64_t pairs = head_width / 2;
    size_t count = (size_t)(positions * 4 * pairs);
    float *table = allocate(NULL, count, sizeof *table);
    for (int64_t pair = 0; pair < pairs; pair++) {
        double frequency = frequency_of(rotary, pair, pairs);
        for (int64_t position = 0; position < positions; position++) {
            float *matrix = table + position * 4 * pairs + pair;
            matrix[0] = matrix[3 * pairs] = (float)cos(frequency * (double)position);
            matrix[pairs] = (float)sin(frequency * (double)position);
            matrix[2 * pairs] = -matrix[pairs];
        }
    }
    rotary->matrices = optrace_empty(OPTRACE_F32, DIMS(positions, 2, 2, pairs));
    optrace_write(rotary->matrices, table, count * sizeof *table);
    free(table);
}

static void refuse_other_pairings(struct settings settings)
{
    refuse_if_set(settings, (const char *[]){"rope_interleaved", NULL});
    if (number_setting(settings, "partial_rotary_factor", 1) != 1)
        refuse_setting(settings, "partial_rotary_factor");
}

/* Version 5 of the transformers package moved these settings into rope_parameters. */
struct rotary configure_rotary(struct settings config)
{
    const char *place = setting(config, "rope_scaling") ? "rope_scaling" : "rope_parameters";
    struct settings rope = inner_settings(config, place);
    refuse_other_pairings(config);
    refuse_other_pairings(rope);
    const char *type = text_setting(rope, "rope_type", text_setting(rope, "type", "default"));
    struct rotary rotary = {
        .base = number_setting(rope, "rope_theta", number_setting(config, "rope_theta", 10000)),
        .factor = 1};
    if (strcmp(type, "default") == 0)
        return rotary;
    if (strcmp(type, "llama3") == 0) {
        rotary.original_length = number_setting(rope, "original_max_position_embeddings", 0);
        rotary.slow = number_setting(rope, "low_freq_factor", 0);
        rotary.fast = number_setting(rope, "high_freq_factor", 0);
    } else if (strcmp(type, "linear") != 0) {
        refuse_setting(config, place);
    }
    rotary.factor = number_setting(rope, "factor", 0);
    return rotary;
}
