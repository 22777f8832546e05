/* Loads a model's weights by name, checks their shapes against its config, and converts them. */
#ifndef LANGUAGE_LOADER_H
#define LANGUAGE_LOADER_H

#include "matrix.h"

struct loader {
    const char *folder;
    optrace_safetensors file;
    enum format format;
    char prefix[64];       /* of the names that follow, such as "model.layers.3." */
    optrace_tensor staged; /* a piece of a matrix, on its way to another format */
    int64_t bytes;         /* of all that has been loaded */
};

/* A matrix in the file, by its name without ".weight". Several may be stacked into one. */
struct part {
    const char *name;
    int64_t rows;
};

struct loader open_loader(const char *folder, enum format format);
void close_loader(struct loader *loader);
void set_prefix(struct loader *loader, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
bool has_weight(const struct loader *loader, const char *name);

/* A part with no name ends the list. A vector is kept in f32; `suffix` is "weight" or "bias". */
optrace_tensor load_vector(struct loader *loader, const struct part *parts, const char *suffix);
struct matrix load_matrix(struct loader *loader, const struct part *parts, int64_t columns);
/* For a file that has a row for each input. */
struct matrix load_transposed(struct loader *loader, struct part part, int64_t columns);
/* It also gives the output matrix, and empties the prefix. 4 bits harm these two most, so they get
 * 8 instead. */
struct matrix load_embedding(struct loader *loader, struct part part, int64_t columns, bool is_tied,
                             struct matrix *output);
struct matrix load_as_stored(struct loader *loader, struct part part, int64_t columns);

#endif
