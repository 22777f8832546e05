#include "codegen/nest.h"
bool ot_print_gpu_loops(struct nest *nest)
{
    return ot_print_cpu_loops(nest);
}
