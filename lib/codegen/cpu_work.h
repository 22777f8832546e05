/* How much work makes it worth waking another CPU thread. */
#ifndef OT_CODEGEN_CPU_WORK_H
#define OT_CODEGEN_CPU_WORK_H

#include "codegen/nest.h"
#include "core/arithmetic.h"

/* In vector instructions: some tens of microseconds. */
enum { CPU_SHARE_COST = 48000 };

/* Shares the tasks out among work-items, and opens the loop in which `rest` is the task's number.
 */
static inline void open_cpu_tasks(struct printer *printer, int64_t tasks, double cost)
{
    double worthwhile = cost / CPU_SHARE_COST, most = 32.0 * printer->target->compute_units;
    if (has_shape(printer, LOOP_LARGE))
        worthwhile = worthwhile < 3 ? 3 : worthwhile;
    int64_t items = max_i64(1, (int64_t)(worthwhile < most ? worthwhile : most));
    /* As many for each thread. */
    if (items > printer->target->compute_units)
        items -= items % printer->target->compute_units;
    int64_t each = ceil_div(tasks, items);
    printer->section->groups = (uint32_t)ceil_div(tasks, each);
    printer->section->is_small = items == 1;
    struct phrase share = ot_print_size(printer, each), total = ot_print_size(printer, tasks);
    ot_print_line(printer, "long last = min((group + 1) * %s, %s);", share.string, total.string);
    ot_print_open(printer, "for (long task = group * %s; task < last; task++)", share.string);
    ot_print_line(printer, "long rest = task;");
}

#endif
