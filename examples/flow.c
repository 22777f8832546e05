/* Wind blows past a cylinder, and sheds a street of vortices. This simulates it by the lattice
 * Boltzmann method, and draws the vortices.   Usage: flow PICTURE.ppm [HEIGHT [STEPS]]
 *
 * Each cell of a grid holds nine populations: the amounts of fluid that rest there, or move towards
 * one of its eight neighbours. In a step they move, and then relax towards an equilibrium. */
#include <optrace.h>

#include <stdio.h>
#include <stdlib.h>

enum { DIRECTIONS = 9, Y = 0, X = 1 };

static const struct direction {
    int x, y, opposite;
    double weight;
} directions[DIRECTIONS] = {{0, 0, 0, 4.0 / 9},   {1, 0, 3, 1.0 / 9},    {0, 1, 4, 1.0 / 9},
                            {-1, 0, 1, 1.0 / 9},  {0, -1, 2, 1.0 / 9},   {1, 1, 7, 1.0 / 36},
                            {-1, 1, 8, 1.0 / 36}, {-1, -1, 5, 1.0 / 36}, {1, -1, 6, 1.0 / 36}};

static const double wind_speed = 0.1, reynolds_number = 120;

/* Each is a grid, or a scalar for all cells. */
struct fluid {
    optrace_tensor density, x, y; /* and the two parts of its velocity */
};

struct tunnel {
    optrace_tensor populations[DIRECTIONS];
    optrace_tensor is_solid, is_inlet;
    double relaxation;
};

static optrace_tensor times(optrace_tensor a, double factor)
{
    return optrace_mul(a, optrace_scalar(factor));
}

static optrace_tensor plus(optrace_tensor a, double term)
{
    return optrace_add(a, optrace_scalar(term));
}

static struct fluid wind(void)
{
    return (struct fluid){optrace_scalar(1), optrace_scalar(wind_speed), optrace_scalar(0)};
}

static struct fluid fluid_of(const optrace_tensor *populations)
{
    optrace_tensor density = populations[0], x = optrace_scalar(0), y = x;
    for (int q = 1; q < DIRECTIONS; q++) {
        density = optrace_add(density, populations[q]);
        x = optrace_add(x, times(populations[q], directions[q].x));
        y = optrace_add(y, times(populations[q], directions[q].y));
    }
    return (struct fluid){density, optrace_div(x, density), optrace_div(y, density)};
}

/* weight * density * (1 + 3 along + 4.5 along^2 - 1.5 speed^2) */
static optrace_tensor equilibrium(struct fluid fluid, const struct direction *direction)
{
    optrace_tensor along = optrace_add(times(fluid.x, direction->x), times(fluid.y, direction->y));
    optrace_tensor speed_squared = optrace_add(optrace_square(fluid.x), optrace_square(fluid.y));
    optrace_tensor share = plus(optrace_mul(along, plus(times(along, 4.5), 3)), 1);
    share = optrace_sub(share, times(speed_squared, 1.5));
    return optrace_mul(times(fluid.density, direction->weight), share);
}

/* The trace makes one kernel of all this, which reads and writes each population once. */
static void step(struct tunnel *tunnel)
{
    optrace_scope trace = optrace_enter_trace("step");
    optrace_tensor moved[DIRECTIONS];
    for (int q = 0; q < DIRECTIONS; q++) {
        moved[q] = optrace_roll(tunnel->populations[q], directions[q].y, Y);
        moved[q] = optrace_roll(moved[q], directions[q].x, X);
        optrace_free(tunnel->populations[q]);
    }
    struct fluid fluid = fluid_of(moved);
    for (int q = 0; q < DIRECTIONS; q++) {
        optrace_tensor gap = optrace_sub(equilibrium(fluid, &directions[q]), moved[q]);
        optrace_tensor next = optrace_add(moved[q], times(gap, tunnel->relaxation));
        /* What runs into the cylinder bounces back. What comes round the grid meets a fresh wind.
         */
        next = optrace_where(tunnel->is_solid, moved[directions[q].opposite], next);
        next = optrace_where(tunnel->is_inlet, equilibrium(wind(), &directions[q]), next);
        tunnel->populations[q] = optrace_keep(next);
    }
    optrace_exit(trace);
}

static struct tunnel new_tunnel(int64_t height, int64_t width)
{
    double radius = (double)height / 10, viscosity = wind_speed * 2 * radius / reynolds_number;
    struct tunnel tunnel = {.relaxation = 1 / (3 * viscosity + 0.5)};
    optrace_scope trace = optrace_enter_trace("set up");
    optrace_tensor x = optrace_arange(OPTRACE_F32, 0, (double)width, 1);
    optrace_tensor y = optrace_unsqueeze(optrace_arange(OPTRACE_F32, 0, (double)height, 1), X);
    optrace_tensor distance = optrace_hypot(plus(x, -7 * radius), plus(y, -5 * radius));
    tunnel.is_solid = optrace_keep(optrace_lt(distance, optrace_scalar(radius)));
    tunnel.is_inlet = optrace_keep(optrace_lt(x, optrace_scalar(1)));
    /* A gust across the wind breaks the symmetry, so that the vortices start soon. */
    struct fluid gusty = wind();
    gusty.y = times(optrace_exp(times(distance, -0.5 / radius)), wind_speed);
    for (int q = 0; q < DIRECTIONS; q++)
        tunnel.populations[q] = optrace_keep(equilibrium(gusty, &directions[q]));
    optrace_exit(trace);
    return tunnel;
}

static optrace_tensor slope(optrace_tensor a, int axis)
{
    return times(optrace_sub(optrace_roll(a, -1, axis), optrace_roll(a, 1, axis)), 0.5);
}

/* Red and blue show which way the fluid spins. The cylinder is grey. */
static void draw(const struct tunnel *tunnel, int64_t height, unsigned char *pixels, size_t bytes)
{
    optrace_scope trace = optrace_enter_trace("draw");
    struct fluid fluid = fluid_of(tunnel->populations);
    optrace_tensor spin = optrace_sub(slope(fluid.y, X), slope(fluid.x, Y));
    spin = optrace_tanh(times(spin, (double)height / 12 / wind_speed));
    optrace_tensor inks[] = {optrace_relu(optrace_neg(spin)), optrace_abs(spin),
                             optrace_relu(spin)};
    for (int i = 0; i < 3; i++)
        inks[i] = optrace_where(tunnel->is_solid, optrace_scalar(0.7), inks[i]);
    optrace_tensor light = plus(times(optrace_stack(3, inks, -1), -255), 255);
    optrace_tensor picture = optrace_keep(optrace_cast(light, OPTRACE_U8));
    optrace_exit(trace);
    optrace_read(picture, pixels, bytes);
    optrace_free(picture);
}

static bool save(const char *path, long height, long width, const void *pixels, size_t bytes)
{
    FILE *file = fopen(path, "wb");
    if (!file)
        return false;
    bool is_written = fprintf(file, "P6\n%ld %ld\n255\n", width, height) > 0 &&
                      fwrite(pixels, 1, bytes, file) == bytes;
    return fclose(file) == 0 && is_written;
}

int main(int argc, char **argv)
{
    long height = argc > 2 ? strtol(argv[2], NULL, 10) : 160;
    long steps = argc > 3 ? strtol(argv[3], NULL, 10) : 12000;
    if (argc < 2 || argc > 4 || height < 64 || height > 4000 || steps < 0) {
        fprintf(stderr, "usage: flow PICTURE.ppm [HEIGHT [STEPS]], with a height of 64 to 4000\n");
        return 2;
    }
    long width = 4 * height;
    size_t bytes = (size_t)(3 * height * width);
    unsigned char *pixels = malloc(bytes);
    if (!pixels) {
        perror("flow");
        return 1;
    }
    struct tunnel tunnel = new_tunnel(height, width);
    int64_t launches = optrace_counter("kernel_launches");
    for (long i = 0; i < steps && !optrace_error(); i++)
        step(&tunnel);
    launches = optrace_counter("kernel_launches") - launches;
    draw(&tunnel, height, pixels, bytes);
    bool is_saved = !optrace_error() && save(argv[1], height, width, pixels, bytes);
    if (is_saved)
        printf("%ld steps of %ld x %ld cells in %lld launches\n", steps, width, height,
               (long long)launches);
    else if (optrace_error())
        fprintf(stderr, "flow: %s\n", optrace_error()->message);
    else
        perror(argv[1]);
    for (int q = 0; q < DIRECTIONS; q++)
        optrace_free(tunnel.populations[q]);
    optrace_free(tunnel.is_solid);
    optrace_free(tunnel.is_inlet);
    free(pixels);
    return !is_saved;
}
