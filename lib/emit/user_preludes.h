/* Text that goes before a user's kernel. */
#ifndef OT_EMIT_USER_PRELUDES_H
#define OT_EMIT_USER_PRELUDES_H

/* The portable subset of OpenCL C, in CUDA C. Its keywords are translated by user_portable.c. */
extern const char ot_portable_prelude[];
/* A launch is rounded up to whole groups. The kernel's body hides these names by the grid's own
 * sizes. */
extern const char ot_exact_grid_prelude[];
/* For CUDA C: ot_pointer, which converts as C's void pointer does. */
extern const char ot_any_pointer_prelude[];

#endif
