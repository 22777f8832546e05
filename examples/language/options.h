/* The command line. */
#ifndef LANGUAGE_OPTIONS_H
#define LANGUAGE_OPTIONS_H

#include "decoder.h"
#include "lists.h"

struct options {
    const char *folder, *prompt, *stats, *logits;
    struct tokens tokens; /* those of --tokens */
    int64_t count;        /* -1 if it is not given */
    enum format format;
    struct sampling sampling;
    bool tokenizes, scores;
};

struct options read_options(int count, char **words);

#endif
