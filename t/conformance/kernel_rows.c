/* Each item of a grid runs exactly once and knows its place, also where the library runs a kernel
 * as loops over rows. A bound that the kernel tests may lie anywhere. */
#include "conformance/support.h"
#include "support/random.h"

enum { ROUNDS = 150, MAX_ITEMS = 1 << 16 };

/* It moves its pointer, returns from a loop of its own, and has an array that no item may share. */
static const char source[] = "kernel void visit(global int *cells, int n)\n"
                             "{\n"
                             "    int x = get_global_id(0), terms[3];\n"
                             "    cells += (get_global_id(2) * get_global_size(1) + "
                             "get_global_id(1)) * get_global_size(0);\n"
                             "    for (int k = 0; k < 3; k++) terms[(x + k) % 3] = k;\n"
                             "    cells[x] += (x > 0) + 2 * (x + 1 < n) + 4 * (x == n - 1) + 8 * "
                             "min(x + 1, n - 1) + terms[0];\n"
                             "    for (int k = 0; k < 2; k++) if (x % 5 == k) return;\n"
                             "    long y = get_global_id(1);\n"
                             "    cells[x] += 1000 + 2000 * (y > 0 && y + 1 < n);\n"
                             "}\n";

static int expected(int x, int y, int n)
{
    return (x > 0) + (2 * (x + 1 < n)) + (4 * (x == n - 1)) + (8 * (x + 2 < n ? x + 1 : n - 1)) +
           ((3 - (x % 3)) % 3) +
           (x % 5 < 2            ? 0
            : y > 0 && y + 1 < n ? 3000
                                 : 1000);
}

static bool visits_once(optrace_kernel kernel, uint64_t *random, int *cells)
{
    int rank = (int)random_between(random, 1, 3);
    int64_t grid[3] = {1, 1, 1}, items = 1;
    for (int axis = 0; axis < rank; items *= grid[axis++]) {
        int64_t most = random_between(random, 0, 1) ? 20 : 20000;
        grid[axis] = random_between(random, 1, most < MAX_ITEMS / items ? most : MAX_ITEMS / items);
    }
    int64_t n = random_between(random, 0, 1) ? grid[0] : random_between(random, -3, 2 * grid[0]);
    for (int64_t i = 0; i <= items; i++)
        cells[i] = 0;
    size_t bytes = (size_t)(items + 1) * sizeof *cells;
    optrace_scope arena = optrace_enter_arena();
    optrace_tensor arguments[] = {optrace_empty(OPTRACE_I32, SHAPE(items + 1)),
                                  optrace_scalar_int(n)};
    optrace_write(arguments[0], cells, bytes);
    optrace_launch(kernel, rank, grid, LIST_LENGTH(arguments), arguments);
    bool is_right = optrace_read(arguments[0], cells, bytes) == OPTRACE_OK && !cells[items];
    optrace_exit(arena);
    for (int64_t i = 0; is_right && i < items; i++)
        is_right = cells[i] == expected((int)(i % grid[0]), (int)(i / grid[0] % grid[1]), (int)n);
    return is_right;
}

/* The body is wrapped in a loop, whose text must not depend on the user's names or calls. */
static bool numbers_its_items(const char *signature, const char *text)
{
    optrace_scope arena = optrace_enter_arena();
    optrace_kernel kernel = optrace_define_portable_kernel(signature, text);
    optrace_tensor t = optrace_zeros(OPTRACE_I32, SHAPE(12));
    int got[12];
    optrace_launch(kernel, 2, (int64_t[]){4, 3}, 1, &t);
    bool is_right = optrace_read(t, got, sizeof got) == OPTRACE_OK;
    for (int i = 0; i < LIST_LENGTH(got); i++)
        is_right &= got[i] == i;
    optrace_free_kernel(kernel);
    optrace_exit(arena);
    return is_right;
}

int main(void)
{
    start_on_device();
    static int cells[MAX_ITEMS + 1];
    optrace_kernel kernel = optrace_define_portable_kernel("visit(inout i32 cells, i32 n)", source);
    uint64_t random = 1;
    int round = 0;
    while (round < ROUNDS && visits_once(kernel, &random, cells))
        round++;
    expect(round == ROUNDS, "%d grids of all shapes are covered exactly", round);
    optrace_free_kernel(kernel);
    expect(numbers_its_items("f(out i32 max[n])",
                             "kernel void f(global int *max) { int d = 0, x = get_global_id(d++),"
                             " y = get_global_id(d++); max(4 * y + x) = 4 * y + x; }"),
           "a parameter may be named max, and an axis is evaluated once");
    expect(is_on_cuda() ||
               numbers_its_items("f(inout i32 t)",
                                 "kernel void f(global int *t) { int i = 4 * get_global_id(1) +"
                                 " get_global_id(0); t[i] = i + get_work_dim() - 2; }"),
           "get_work_dim gives the grid's rank");
    return tap_done();
}
