/* Ties the files of --in and --out to a program's inputs and outputs. */
#ifndef TOOLS_BINDINGS_H
#define TOOLS_BINDINGS_H

#include "tool.h"

struct port {
    const struct statement *statement;
    uint32_t name;
    const char *path; /* null for an output that is printed */
    struct npy_array array;
    /* An input from a safetensors file has no data in its array: it goes straight to the device. */
    optrace_safetensors file;
    const char *stored_name;
};

struct open_file {
    const char *path;
    optrace_safetensors handle;
};

struct ports {
    ARRAY(struct open_file) files;
    ARRAY(struct port) list;
};

/* Reads the inputs, and gives the symbols their values. Says what is wrong, if anything is. */
enum exit_status bind_ports(struct program *program, const struct options *options,
                            struct ports *inputs, struct ports *outputs);
/* Writes an output that has been fetched, and the later ones that share its file. */
bool save_output(const struct program *program, const struct ports *outputs, uint32_t position);
void release_ports(struct ports *ports);

#endif
