/* A user's program, in what C and C++ share. It prints the sum of the squares of 1 to 4. */
#include <optrace.h>

#include <stdio.h>

enum { EXIT_NO_DEVICE = 77 };

int main(void)
{
    const float values[] = {1, 2, 3, 4};
    const int64_t shape[] = {4};
    float total = 0;

    optrace_scope trace = optrace_enter_trace("sum of squares");
    optrace_tensor x = optrace_empty(OPTRACE_F32, 1, shape);
    optrace_write(x, values, sizeof values);
    optrace_tensor sum = optrace_keep(optrace_sum(optrace_mul(x, x), 0));
    optrace_exit(trace);
    optrace_read(sum, &total, sizeof total);
    optrace_free(sum);

    const optrace_diagnostic *error = optrace_error();
    if (error) {
        fprintf(stderr, "%s\n%s\n", error->message, error->hint);
        return error->status == OPTRACE_ERROR_NO_DEVICE ? EXIT_NO_DEVICE : 1;
    }
    printf("%g\n", total);
    return 0;
}
