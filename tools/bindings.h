/* Ties the files of --in and --out to a program's inputs and outputs. */
#ifndef TOOLS_BINDINGS_H
#define TOOLS_BINDINGS_H

#include "tool.h"

struct port {
    const struct statement *statement;
    uint32_t name;
    const char *path; /* null for an output that is printed */
    struct npy_array array;
};

struct ports {
    ARRAY(struct port) list;
};

/* Reads the inputs, and gives the symbols their values. Says what is wrong, if anything is. */
enum exit_status bind_ports(struct program *program, const struct options *options,
                            struct ports *inputs, struct ports *outputs);
void release_ports(struct ports *ports);

#endif
