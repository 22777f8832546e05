/* What the stand-in, which is C, shares with the kernels that it builds, which are C++. */
#ifndef T_CUDA_STANDIN_KERNEL_ABI_H
#define T_CUDA_STANDIN_KERNEL_ABI_H

enum { STANDIN_MAX_OPT_IN_BYTES = 227 << 10 };

struct standin_services {
    void (*barrier)(void);
    unsigned long (*shuffle_xor)(unsigned mask, unsigned long bits, unsigned distance);
    void (*fault)(const char *what);
};

struct standin_extent {
    unsigned x, y, z;
};

struct standin_block {
    const struct standin_services *services;
    void *const *arguments;
    unsigned long index; /* x counts fastest, here and among threads */
    struct standin_extent blocks, threads;
    unsigned shared_bytes; /* that the launch adds */
};

struct standin_parameter {
    unsigned bytes, is_pointer;
};

/* A module has one of these for each kernel, under the name standin_kernel_NAME. */
struct standin_kernel {
    unsigned parameter_count;
    const struct standin_parameter *parameters;
    void (*begin_block)(const struct standin_block *block);
    void (*run_thread)(unsigned thread);
    const char *shared_start, *shared_end; /* of what the source declares with a size */
};

#endif
