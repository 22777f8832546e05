/* Each host allocation of a program that uses every transform fails in turn. It runs in a fake
 * scope, so that all of them are the transforms' own; faults/sweep.c covers what lies below. */
#include "faults/injection.h"
#include "transforms/support.h"

#include <string.h>

BODY(sine)
{
    out[0].tensor = optrace_sin(in[0].tensor);
}

BODY(cosine)
{
    out[0].tensor = optrace_mul(in[2].tensor, optrace_cos(in[0].tensor));
}

static optrace_function custom;

BODY(program)
{
    optrace_call(custom, in, out, NULL, 0);
    optrace_tensor y = optrace_softmax(optrace_cat(2, TENSORS(out[0].tensor, in[0].tensor), 0), 0);
    optrace_tensor z = optrace_clone(y);
    optrace_copy(optrace_narrow(z, 0, 1, 4), optrace_square(optrace_narrow(y, 0, 0, 4)));
    out[0].tensor = optrace_sum(optrace_exp(optrace_narrow(z, 0, 0, 2)), 0);
}

static bool play(void)
{
    optrace_scope arena = optrace_enter_arena(), fake = optrace_enter_fake();
    optrace_function f[9] = {optrace_compile("sine", sine, 1, 1),
                             optrace_compile("cosine", cosine, 3, 1),
                             compile_skipping("program", program, 1, 1)};
    f[3] = custom = optrace_custom_vjp(f[0], f[1]);
    f[4] = optrace_checkpoint(f[2]);
    f[5] = optrace_grad(f[4], INTS(0));
    f[6] = optrace_jvp(f[5], INTS(0));
    f[7] = optrace_vmap(f[6], NULL);
    optrace_tensor x = optrace_empty(OPTRACE_F32, SHAPE(2, 3));
    optrace_value out[4];
    optrace_call(f[7], VALUES(TENSOR(x), TENSOR(x)), out, NULL, 0);
    optrace_scope scope = optrace_enter_grad(1, &x);
    optrace_scope hooks = optrace_enter_saved_tensor_hooks(f[0], f[0]);
    optrace_tensor second = gradient_of(gradient_of(optrace_exp(x)));
    bool is_right = optrace_numel(out[0].tensor) == 6 && optrace_numel(second) == 6;
    f[8] = optrace_pullback(1, &second);
    optrace_exit(hooks);
    optrace_exit(scope);
    optrace_call(f[8], VALUES(TENSOR(x)), out, NULL, 0);
    is_right &= optrace_numel(out[0].tensor) == 6;
    for (int i = 0; i < LIST_LENGTH(f); i++)
        optrace_free_function(f[i]);
    optrace_exit(fake);
    optrace_exit(arena);
    return is_right;
}

int main(void)
{
    start_without_verifying();
    expect(play(), "the program runs");
    for (int stays = 0; stays < 2; stays++) {
        bool has_failed = true, ends_well = true;
        int64_t first = 1;
        for (; has_failed && ends_well; first += tests_all() ? 1 : 3) {
            inject((struct fault){.source = HOST_MEMORY, .first = first, .stays = stays});
            bool is_right = play();
            has_failed = stop_injecting();
            const optrace_diagnostic *error = optrace_error();
            ends_well = error ? strcmp(error->kind, "out_of_host_memory") == 0 : is_right;
            if (ends_well)
                optrace_clear_error();
        }
        expect(ends_well && play(), "each of %d allocations may fail%s", (int)first,
               stays ? ", with all after it" : "");
    }
    return tap_done();
}
