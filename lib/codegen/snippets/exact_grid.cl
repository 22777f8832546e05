/* A launch is rounded up to whole groups. The kernel's body hides these by the grid's own sizes. */
enum { ot_grid0, ot_grid1, ot_grid2 };
#define get_global_size(axis) (ot_grid0 == 0 ? get_global_size(axis) : (axis) == 0 ? ot_grid0 : (axis) == 1 ? ot_grid1 : ot_grid2)
