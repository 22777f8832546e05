/* What a test can ask of the stand-in, beyond NVIDIA's own calls. */
#ifndef T_CUDA_STANDIN_CONTROL_H
#define T_CUDA_STANDIN_CONTROL_H

#include <stdint.h>

enum standin_tally {
    TALLY_REFUSALS, /* any that are left at the exit make the exit status 99 */
    TALLY_KERNEL_LAUNCHES,
    TALLY_GRAPHS_MADE,
    TALLY_GRAPH_LAUNCHES,
    TALLY_GRAPH_EDGES,
    TALLY_NODE_UPDATES,
    TALLY_PRODUCTS,
    TALLY_RECORDS_AND_WAITS,
    TALLY_BLOCKING_COPIES,
    TALLY_MODULES_UNLOADED,
    TALLY_SPINNING_WAITS,      /* calls that would keep a core busy until a gate opens */
    TALLY_COPIES_THROUGH_HOST, /* between devices, for want of peer access */
    TALLIES
};

/* Gives the count since it was last taken. */
int64_t standin_take(enum standin_tally tally);
/* As a kernel's bad address would. */
void standin_break_context(void);
/* Puts the device's clock forward. */
void standin_skip_time(double milliseconds);

#endif
