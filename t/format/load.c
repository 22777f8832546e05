/* optrace_load_function, against plain C. */
#include "conformance/process.h"

#include <stdio.h>
#include <unistd.h>

static const char affine[] = "input x: f32[n, width]\n"
                             "input scale: f32[width]\n"
                             "input shift: f32[]\n"
                             "scaled = mul(x, scale)\n"
                             "y = add(scaled, shift)\n"
                             "output y\n"
                             "output x\n";

static optrace_function load(const char *statements, const char *weights)
{
    FILE *file = fopen("f.optrace", "we");
    if (file) {
        fprintf(file, "optrace 1\n%s", statements);
        fclose(file);
    }
    return optrace_load_function("f.optrace", weights);
}

static optrace_tensor upload(int rank, const int64_t *shape, const float *values)
{
    optrace_tensor t = optrace_empty(OPTRACE_F32, rank, shape);
    optrace_write(t, values, (size_t)optrace_numel(t) * sizeof *values);
    return t;
}

static const float numbers[] = {1, 2, 3, 4, 5, 6, 7, 8};

static bool computes_rows(optrace_function f, int64_t rows)
{
    optrace_scope arena = optrace_enter_arena();
    optrace_value in[] = {{.tensor = upload(SHAPE(rows, 2), numbers)},
                          {.tensor = upload(0, NULL, &numbers[2])}};
    optrace_value out[2];
    float y[8] = {0}, x[8] = {0};
    optrace_call(f, in, out, NULL, 0);
    optrace_read(out[0].tensor, y, 2 * (size_t)rows * sizeof *y);
    optrace_read(out[1].tensor, x, 2 * (size_t)rows * sizeof *x);
    optrace_exit(arena);
    bool is_right = true;
    for (int i = 0; i < 2 * rows; i++)
        is_right = is_right && x[i] == numbers[i] && y[i] == numbers[i] * numbers[4 + i % 2] + 3;
    return is_right;
}

static void test_calls(void)
{
    optrace_scope arena = optrace_enter_arena();
    optrace_safetensors_save("w.safetensors", 1, (optrace_tensor[]){upload(SHAPE(2), &numbers[4])},
                             (const char *[]){"scale"});
    optrace_function f = load(affine, "w.safetensors");
    optrace_exit(arena);
    unlink("w.safetensors");
    expect(optrace_input_count(f) == 2 && optrace_output_count(f) == 2,
           "a function takes the inputs that the weights do not fill");
    expect(computes_rows(f, 3) && computes_rows(f, 4), "a symbol gets its value on each call");
    optrace_set_skip_body(f, true);
    bool is_traced = computes_rows(f, 3);
    expect(is_traced && computes_rows(f, 3) && computes_rows(f, 4),
           "so it does when the body is skipped");

    arena = optrace_enter_arena();
    optrace_value out[2],
        in[] = {{.tensor = upload(SHAPE(3, 1), numbers)}, {.tensor = upload(0, NULL, numbers)}};
    optrace_call(f, in, out, NULL, 0);
    expect_error("shape_mismatch", "f32[3, 1] does not fit 'input x: f32[n, width]' at f.optrace:2",
                 "an input must agree with the weights, even where it would broadcast");
    in[0].tensor = optrace_empty(OPTRACE_F64, SHAPE(3, 2));
    optrace_call(f, in, out, NULL, 0);
    expect_error("bad_dtype", "f64[3, 2]", "and have its dtype");
    optrace_exit(arena);
    optrace_free_function(f);
}

static void test_streams_and_scopes(void)
{
    optrace_scope arena = optrace_enter_arena();
    optrace_function f = load("input x: f32[n]\n"
                              "side = new_stream()\n"
                              "open = enter_trace(\"never exited\")\n"
                              "y = add(x, x) @side\n"
                              "output y\n",
                              NULL);
    int64_t races = optrace_counter("races");
    optrace_value value = {.tensor = vector(2)};
    optrace_call(f, &value, &value, NULL, 0);
    expect(holds(value.tensor, 4) && optrace_counter("races") == races,
           "its streams come after the inputs and before the outputs");
    optrace_free_function(f);

    f = load("input x: f32[n]\n\ny = sum(x, 3)\noutput y\n", NULL);
    optrace_call(f, &value, &value, NULL, 0);
    expect_error("bad_axis", "(at f.optrace:4)", "a call that fails names its line of the file");
    optrace_free_function(f);
    optrace_exit(arena);
}

static void test_refusals(void)
{
    static const struct {
        const char *statements, *message;
    } cases[] = {
        {"y = nothing()\n", "f.optrace:2: unknown op"},
        {"y = zeros(f32, [n])\n", "f.optrace:2: no input gives the symbol 'n'"},
        {"input x: f32[2]\nwrite(x)\n", "f.optrace:3: 'write' gives only its accesses"},
        {"input x: f32[2]\nfree(x)\ny = exp(x)\n", "f.optrace:4: 'x' is used after it is freed"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        load(cases[i].statements, NULL);
        expect_error("bad_argument", cases[i].message, cases[i].message);
    }
    load(affine, "missing.safetensors");
    expect_error("bad_argument", "missing.safetensors", "weights that are missing");
}

int main(void)
{
    start_on_device();
    if (chdir(scratch_folder()) != 0)
        return 1;
    test_calls();
    test_streams_and_scopes();
    test_refusals();
    optrace_device_synchronize();
    optrace_empty_cache();
    expect(optrace_counter("held_bytes") == 0, "the weights are freed with their function");
    return tap_done();
}
