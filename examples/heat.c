/* The heat equation on a square plate, with a kernel of the program's own.
 *
 * The plate is cut into bands of rows, one for each device of each rank. A band's first and last
 * row, its halo, are computed on one stream and passed to its neighbours, while a second stream
 * computes the interior. The result is compared with a plain C solver. */
#include "ranks.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SIDE = 128, WIDTH = SIDE + 2, STEPS = 200, MAX_DEVICES = 4 };
enum { EXIT_MISMATCH = 1, EXIT_BAD_INPUT = 2, EXIT_LIBRARY_ERROR = 3 };

static const float rate = 0.2F, tolerance = 1e-4F;

/* `now` has one more cell on each side than `next`. */
static const char signature[] = "diffuse(out f32 next[_, _], in f32 now[_, _], f32 rate)";
static const char source[] =
    "kernel void diffuse(global float *next, global const float *now, float rate)\n"
    "{\n"
    "    long x = get_global_id(0) + 1, y = get_global_id(1) + 1;\n"
    "    float around = now(y - 1, x) + now(y + 1, x) + now(y, x - 1) + now(y, x + 1);\n"
    "    next(y - 1, x - 1) = now(y, x) + rate * (around - 4 * now(y, x));\n"
    "}\n";

/* The border keeps its temperature. */
typedef float plate[WIDTH][WIDTH];

/* Rows 1 to `rows` are its own. Rows 0 and rows + 1 are copies of its neighbours', or the border.
 */
struct band {
    int64_t first, rows; /* its row 0 is the plate's row `first` */
    optrace_tensor cells[2];
    optrace_stream interior, halo;
    optrace_event interior_done, halo_done;
};

struct solver {
    struct ranks ranks;
    optrace_kernel diffuse;
    int band_count; /* of this rank */
    struct band bands[MAX_DEVICES];
};

static void set_start(plate cells)
{
    for (int y = 0; y < WIDTH; y++)
        for (int x = 0; x < WIDTH; x++)
            cells[y][x] = x == 0 ? 100.0F : (float)((x * 7 + y * y) % 61);
}

static void solve_in_c(plate now)
{
    static plate next;
    memcpy(next, now, sizeof next);
    for (int step = 0; step < STEPS; step++) {
        for (int y = 1; y <= SIDE; y++)
            for (int x = 1; x <= SIDE; x++)
                next[y][x] = now[y][x] + rate * (now[y - 1][x] + now[y + 1][x] + now[y][x - 1] +
                                                 now[y][x + 1] - 4 * now[y][x]);
        memcpy(now, next, sizeof next);
    }
}

static struct band new_band(plate start, int index, int count)
{
    struct band band = {.first = SIDE * index / count,
                        .interior = optrace_new_stream(),
                        .halo = optrace_new_stream(),
                        .interior_done = optrace_new_event(),
                        .halo_done = optrace_new_event()};
    band.rows = SIDE * (index + 1) / count - band.first;
    optrace_set_stream_name(band.interior, "interior");
    optrace_set_stream_name(band.halo, "halo");
    for (int i = 0; i < 2; i++) {
        band.cells[i] = optrace_empty(OPTRACE_F32, 2, (int64_t[]){band.rows + 2, WIDTH});
        optrace_set_name(band.cells[i], "temperature");
        optrace_write(band.cells[i], start[band.first], (size_t)(band.rows + 2) * sizeof *start);
    }
    optrace_device_synchronize();
    return band;
}

/* The views that the kernel gets are exactly the cells that it touches, but for four corners. */
static void diffuse_rows(const struct solver *solver, const struct band *band, int step,
                         int64_t first, int64_t rows)
{
    optrace_tensor now = optrace_narrow(band->cells[step % 2], 0, first - 1, rows + 2);
    optrace_tensor next = optrace_narrow(band->cells[(step + 1) % 2], 0, first, rows);
    optrace_launch(solver->diffuse, 2, (int64_t[]){SIDE, rows}, 3,
                   (optrace_tensor[]){optrace_narrow(next, 1, 1, SIDE), now, optrace_scalar(rate)});
}

static void advance(const struct solver *solver, const struct band *band, int step)
{
    optrace_wait_event(band->interior_done, band->halo);
    optrace_wait_event(band->halo_done, band->interior);

    optrace_scope on_halo = optrace_enter_stream(band->halo);
    diffuse_rows(solver, band, step, 1, 1);
    diffuse_rows(solver, band, step, band->rows, 1);
    optrace_record_event(band->halo_done, band->halo);
    optrace_exit(on_halo);

    optrace_scope on_interior = optrace_enter_stream(band->interior);
    diffuse_rows(solver, band, step, 2, band->rows - 2);
    optrace_record_event(band->interior_done, band->interior);
    optrace_exit(on_interior);
}

static optrace_tensor new_row(const struct band *band, int step, int64_t row)
{
    return optrace_select(band->cells[(step + 1) % 2], 0, row);
}

static void copy_row(const struct band *to, int64_t to_row, const struct band *from,
                     int64_t from_row, int step)
{
    /* Between two devices, a copy runs on the current stream of each. */
    optrace_scope on_sender = optrace_enter_stream(from->halo);
    optrace_scope on_receiver = optrace_enter_stream(to->halo);
    optrace_wait_event(from->halo_done, to->halo);
    optrace_copy(new_row(to, step, to_row), new_row(from, step, from_row));
    optrace_exit(on_receiver);
    optrace_exit(on_sender);
}

#ifdef HAVE_MPI
static void swap_rows(const struct ranks *ranks, int neighbour, const struct band *band, int step)
{
    bool is_above = neighbour < ranks->own;
    if (neighbour < 0 || neighbour == ranks->count)
        return;
    optrace_scope on_halo = optrace_enter_stream(band->halo);
    optrace_mpi_send(ranks->all, new_row(band, step, is_above ? 1 : band->rows), neighbour);
    optrace_mpi_receive(ranks->all, new_row(band, step, is_above ? 0 : band->rows + 1), neighbour);
    optrace_exit(on_halo);
}
#endif

static void take_step(const struct solver *solver, int step)
{
    const struct band *bands = solver->bands, *last = &bands[solver->band_count - 1];
    optrace_scope trace = optrace_enter_trace("step");
    for (const struct band *band = bands; band <= last; band++)
        advance(solver, band, step);
    for (const struct band *band = bands; band < last; band++) {
        copy_row(band, band->rows + 1, band + 1, 1, step);
        copy_row(band + 1, 0, band, band->rows, step);
    }
#ifdef HAVE_MPI
    swap_rows(&solver->ranks, solver->ranks.own - 1, bands, step);
    swap_rows(&solver->ranks, solver->ranks.own + 1, last, step);
#endif
    optrace_exit(trace);
}

static bool matches(const struct band *band, plate wanted)
{
    static plate got;
    optrace_scope on_halo = optrace_enter_stream(band->halo);
    optrace_wait_event(band->interior_done, band->halo);
    optrace_read(band->cells[STEPS % 2], got, (size_t)(band->rows + 2) * sizeof *got);
    optrace_exit(on_halo);
    float worst = 0;
    for (int y = 0; y < band->rows + 2; y++) {
        for (int x = 0; x < WIDTH; x++) {
            float difference = fabsf(got[y][x] - wanted[band->first + y][x]);
            worst = isnan(difference) ? INFINITY : fmaxf(worst, difference);
        }
    }
    if (!optrace_error())
        printf("rows %3" PRId64 " to %3" PRId64 " on %s: at most %.1e from plain C\n",
               band->first + 1, band->first + band->rows, optrace_device_of(band->cells[0]), worst);
    return worst <= tolerance;
}

static bool solve(struct solver *solver, char **devices)
{
    static plate cells;
    set_start(cells);
    optrace_scope arena = optrace_enter_arena();
    solver->diffuse = optrace_define_portable_kernel(signature, source);
    for (int i = 0; i < solver->band_count; i++) {
        optrace_scope on_device =
            devices[i] ? optrace_enter_device(devices[i]) : (optrace_scope){0};
        solver->bands[i] = new_band(cells, solver->ranks.own * solver->band_count + i,
                                    solver->ranks.count * solver->band_count);
        optrace_exit(on_device);
    }
    for (int step = 0; step < STEPS; step++)
        take_step(solver, step);
    solve_in_c(cells);
    bool all_match = true;
    for (int i = 0; i < solver->band_count; i++)
        all_match &= matches(&solver->bands[i], cells);
    optrace_free_kernel(solver->diffuse);
    optrace_exit(arena);
    return all_match;
}

int main(int argc, char **argv)
{
    if (argc > MAX_DEVICES + 1 || (argc > 1 && argv[1][0] == '-')) {
        bool asked = strcmp(argv[1], "--help") == 0;
        fputs("usage: [mpirun -n RANKS] heat [DEVICE]...\n"
              "Each rank uses up to four devices, such as opencl:0 (default: the best one).\n",
              asked ? stdout : stderr);
        return asked ? 0 : EXIT_BAD_INPUT;
    }
    struct solver solver = {.ranks = join_ranks(), .band_count = argc > 1 ? argc - 1 : 1};
    if (solver.ranks.count * solver.band_count > SIDE / 2) {
        fprintf(stderr, "heat: the plate has room for %d bands\n", SIDE / 2);
        return leave_ranks(&solver.ranks, EXIT_BAD_INPUT);
    }
    bool all_match = solve(&solver, argv + 1);
    const optrace_diagnostic *error = optrace_error();
    if (error)
        fprintf(stderr, "heat: %s: %s\nhint: %s\n", error->kind, error->message, error->hint);
    else
        printf("%d steps: %" PRId64 " traces, %" PRId64 " kernels built, %" PRId64 " races\n",
               STEPS, optrace_counter("traces"), optrace_counter("kernels_built"),
               optrace_counter("races"));
    return leave_ranks(&solver.ranks, error ? EXIT_LIBRARY_ERROR : all_match ? 0 : EXIT_MISMATCH);
}
