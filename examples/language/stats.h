/* The speed and the memory of one run. */
#ifndef LANGUAGE_STATS_H
#define LANGUAGE_STATS_H

#include "model.h"

struct stats {
    double started, loaded, latest;
    int64_t prompt_tokens, launches, latest_launches;
    json_t *token_seconds; /* the first is for the whole prompt */
};

struct stats start_stats(void);
void note_loaded(struct stats *stats, int64_t prompt_tokens);
void note_token(struct stats *stats);
/* With a null path it only frees them. */
void finish_stats(struct stats *stats, const struct model *model, const char *path);

#endif
