/* What defining and launching a kernel refuse. None of it needs a device. */
#include "conformance/support.h"

#include <stdio.h>

static const char source[] = "kernel void f(global float *y, int n) {}";

static void test_signatures(void)
{
    static const struct {
        const char *signature, *kind, *message;
    } cases[] = {
        {"", "bad_signature", "ends where a name is needed"},
        {"f", "bad_signature", "'(' is needed"},
        {"f(out f32 y i32 n)", "bad_signature", "',' or ')' at its character 13"},
        {"f(out float y, i32 n)", "bad_signature", "a dtype"},
        {"f(out f32 y, u8 n)", "bad_signature", "a scalar's f32"},
        {"f(out f32 y[], i32 n)", "bad_signature", "a size"},
        {"f(out f32 y[99999999999999999999999], i32 n)", "bad_signature", "a size"},
        {"f(out f32 y[_,_,_,_,_,_,_,_,_], i32 n)", "limit", "8 axes"},
        {"f(out f32 y[n], i32 n)", "bad_signature", "'n' to two things"},
        {"f(out f32 y, i32 y)", "bad_signature", "'y' to two things"},
        {"f(out y, i32 n)", "bad_signature", "'y' has none"},
        {"f(local f32 y[m], i32 n)", "bad_signature", "needs one size"},
        {"f(out f32 y, i32 n) group[64, 64]", "bad_signature", "from 1 to 1024"},
        {"f(out f32 y, i32 n) group[0]", "bad_signature", "from 1 to 1024"},
        {"f(out f32 y, i32 n) quick", "bad_signature", "where it has 'quick'"},
        {"g(out f32 y, i32 n)", "bad_signature", "defines no kernel 'g'"},
        {"f(out f32 y)", "bad_signature", "more parameters"},
        {"f(out f32 y, i32 n, i32 m)", "bad_signature", "no parameter for 'm'"},
        {"f(out f64 y, i32 n)", "bad_signature", "the source has 'global float *y'"},
        {"f(f32 y, i32 n)", "bad_signature", "'y' as a scalar"},
        {"f(out f32 y, in i32 n)", "bad_signature", "the source has 'int n'"},
    };
    for (int i = 0; i < LIST_LENGTH(cases); i++) {
        char name[100];
        snprintf(name, sizeof name, "refuses '%s'", cases[i].signature);
        optrace_define_portable_kernel(cases[i].signature, source);
        expect_error(cases[i].kind, cases[i].message, name);
    }
}

static void test_sources(void)
{
    optrace_define_kernel("f(out f32 y)", NULL, NULL);
    expect_error("bad_argument", "both NULL", "a kernel needs a source");
    optrace_define_portable_kernel("f(out f32 y)",
                                   "kernel void f(global float *y) { barrier(0); }");
    expect_error("bad_signature", "calls barrier", "a barrier needs a group");
    optrace_define_portable_kernel("f(out f32 y)", "#define MEET SYNC\n#define SYNC barrier(0)\n"
                                                   "kernel void f(global float *y) { MEET; }");
    expect_error("bad_signature", "calls MEET", "behind macros too");
    static const char two[] = "#define SYNC() barrier(0)\n"
                              "__attribute__((reqd_work_group_size(8, 1, 1)))\n"
                              "kernel void g(global float *y) { SYNC(); }\n"
                              "kernel void f(global float *y) {}";
    optrace_free_kernel(optrace_define_kernel("f(out f32 y)", two, NULL));
    expect(true, "what another kernel needs does not count");
    optrace_define_kernel("g(out f32 y)", two, NULL);
    expect_error("bad_signature", "requires a group size", "a required group must be declared");
    optrace_define_portable_kernel("f(out f32 y)", "int n(void) { return get_global_size(0); }\n"
                                                   "kernel void f(global float *y) {}");
    expect_error("bad_signature", "outside the kernel", "so does the grid's size in a helper");
    optrace_define_kernel("f(out f32 y)", NULL,
                          "extern __shared__ float tile[]; __global__ void f(float *y) {}");
    expect_error("bad_signature", "'tile'", "a shared array needs a size");
    optrace_free_kernel(optrace_define_portable_kernel(
        "f(out f32 y)", "// #define SYNC \\\n    barrier(0)\nkernel void f(global float *y) {}"));
    expect(true, "a backslash continues a comment");
}

/* Whatever is cut off, the answer is a kernel or an error. */
static void test_cut_texts(void)
{
    static const char signature[] = "f(out f32 y[n, 2], local i32 t[4], i32 m) group[2, 2]";
    static const char text[] =
        "#define A(x) \\\n x\n/* c */ char s[] = \"f(\\\"\"; // c\n"
        "kernel void f(global float y[], local int *t, int m) { t[0] = '}'; }";
    int defined = 0, refused = 0;
    for (size_t length = 0; length < sizeof signature + sizeof text; length++) {
        char cut[sizeof text];
        bool cuts_text = length >= sizeof signature;
        snprintf(cut, (cuts_text ? length - sizeof signature : length) + 1, "%s",
                 cuts_text ? text : signature);
        optrace_kernel kernel =
            optrace_define_portable_kernel(cuts_text ? signature : cut, cuts_text ? cut : text);
        defined += kernel.id != 0;
        refused += !kernel.id && took_error("bad_signature");
        optrace_free_kernel(kernel);
    }
    expect(defined && defined + refused == sizeof signature + sizeof text,
           "every prefix of a signature and of a source is taken or refused");
}

static int never_called(const optrace_invocation *invocation)
{
    return invocation->count;
}

static void launch_pair(optrace_kernel kernel, optrace_tensor a, optrace_tensor b)
{
    optrace_launch(kernel, 0, NULL, 2, (optrace_tensor[]){a, b});
}

static void test_arguments(void)
{
    optrace_kernel f = optrace_define_portable_kernel("f(out f32 y[_, 2], i32 n)", source);
    optrace_kernel g =
        optrace_define_native_call("g(in x[n], out y[n]) deterministic", never_called, NULL);
    optrace_tensor y = optrace_empty(OPTRACE_F32, SHAPE(3, 2)), one = optrace_scalar_int(1);
    optrace_tensor row = optrace_select(y, 0, 0), column = optrace_select(y, 1, 0);
    launch_pair(f, y, one);
    launch_pair(g, row, row);
    expect(true, "a launch in a fake scope does nothing");
    optrace_launch(f, 0, NULL, 1, &y);
    expect_error("bad_argument", "takes 2 arguments", "the count is checked");
    launch_pair(f, one, one);
    expect_error("bad_argument", "'y' of 'f' is a tensor", "a scalar is no tensor");
    launch_pair(f, y, y);
    expect_error("bad_argument", "'n' of 'f' is a scalar", "a tensor is no scalar");
    launch_pair(f, y, optrace_scalar(1.5));
    expect_error("bad_dtype", "a float is given", "a float is no integer");
    launch_pair(f, y, optrace_scalar_int(INT64_C(1) << 31));
    expect_error("bad_argument", "cannot hold 2147483648", "an integer must fit");
    launch_pair(f, optrace_cast(y, OPTRACE_F64), one);
    expect_error("bad_dtype", "is f32, but f64", "dtypes are checked");
    launch_pair(f, row, one);
    expect_error("shape_mismatch", "rank 2", "ranks are checked");
    launch_pair(f, optrace_transpose(y, 0, 1), one);
    expect_error("shape_mismatch", "the size 2", "fixed sizes are checked");
    launch_pair(g, row, column);
    expect_error("shape_mismatch", "the size n = 2", "named sizes must agree");
    launch_pair(f, optrace_expand(row, SHAPE(3, 2)), one);
    expect_error("not_writable", "'y' of 'f'", "an expanded view cannot be written");
    optrace_launch(f, SHAPE(1, 1, 1, 1), 2, (optrace_tensor[]){y, one});
    expect_error("limit", "4 axes", "a grid has three axes");
    optrace_launch(g, SHAPE(1), 2, (optrace_tensor[]){row, row});
    expect_error("bad_argument", "has no grid", "a call has none");

    int64_t version = optrace_version_counter(y);
    optrace_scope deterministic = optrace_enter_deterministic(true);
    launch_pair(g, row, row);
    expect(optrace_version_counter(y) == version + 1,
           "a deterministic call runs, and counts as a write");
    launch_pair(f, y, one);
    expect_error("not_deterministic", "'f'", "a deterministic scope refuses the others");
    optrace_exit(deterministic);

    optrace_free_kernel(f);
    optrace_free_kernel(g);
    launch_pair(f, y, one);
    expect_error("stale_handle", "a kernel", "a freed kernel is stale");
}

int main(void)
{
    prepare_process();
    optrace_scope arena = optrace_enter_arena(), fake = optrace_enter_fake();
    test_signatures();
    test_sources();
    test_cut_texts();
    test_arguments();
    optrace_exit(fake);
    optrace_exit(arena);
    return tap_done();
}
