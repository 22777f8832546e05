/* Softmax regression on Fashion-MNIST, trained with Adam.
 *
 * Each step is plain calls in a trace scope: the library fuses them into a few kernels once, and
 * replays those from then on. Meanwhile a second stream uploads the next batch.
 *
 * Under mpirun each rank takes its share of every batch, and the ranks sum their gradients. */
#include "fashion_mnist.h"
#include "ranks.h"

#include <optrace.h>

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { EPOCHS = 5, BATCH_ROWS = 128 };
enum { EXIT_BAD_INPUT = 2, EXIT_LIBRARY_ERROR = 3 };

static const double rate = 1e-3, beta1 = 0.9, beta2 = 0.999, epsilon = 1e-8;

struct parameter {
    optrace_tensor value;
    optrace_tensor m, v; /* Adam's running means of the gradient and of its square */
};

struct model {
    struct parameter weight, bias;
    int steps;
    const struct ranks *ranks; /* each has a copy of the model */
};

/* Device memory for a batch, which the two streams hand back and forth by events. */
struct slot {
    optrace_tensor pixels, labels;
    int64_t rows;       /* how many are in use */
    int64_t batch_rows; /* in all the ranks together */
    optrace_event filled, consumed;
};

static struct parameter new_parameter(int64_t rows)
{
    const int64_t shape[] = {rows, CLASSES};
    return (struct parameter){.value = optrace_zeros(OPTRACE_F32, 2, shape),
                              .m = optrace_zeros(OPTRACE_F32, 2, shape),
                              .v = optrace_zeros(OPTRACE_F32, 2, shape)};
}

static struct slot new_slot(int64_t rows)
{
    return (struct slot){.pixels = optrace_empty(OPTRACE_U8, 2, (int64_t[]){rows, PIXELS}),
                         .labels = optrace_empty(OPTRACE_U8, 1, &rows),
                         .filled = optrace_new_event(),
                         .consumed = optrace_new_event()};
}

static optrace_tensor rows_in_use(optrace_tensor t, const struct slot *slot)
{
    return optrace_narrow(t, 0, 0, slot->rows);
}

/* Fills a slot with this rank's share of the batch that starts at first. The host does not wait. */
static void upload(struct slot *slot, const struct images *images, int64_t first,
                   const struct ranks *ranks, optrace_stream copier)
{
    int64_t room = optrace_size(slot->labels, 0), left = images->count - first;
    slot->batch_rows = left < room ? left : room;
    int64_t others_before = slot->batch_rows * ranks->own / ranks->count;
    slot->rows = slot->batch_rows * (ranks->own + 1) / ranks->count - others_before;
    first += others_before;
    size_t rows = (size_t)slot->rows;

    optrace_scope arena = optrace_enter_arena(); /* frees the two views */
    optrace_scope on_copier = optrace_enter_stream(copier);
    optrace_wait_event(slot->consumed, copier);
    optrace_write(rows_in_use(slot->labels, slot), images->labels + first, rows);
    optrace_write(rows_in_use(slot->pixels, slot), images->pixels + first * PIXELS, rows * PIXELS);
    optrace_record_event(slot->filled, copier);
    optrace_exit(on_copier);
    optrace_exit(arena);
}

/* Waits for a slot's upload, and gives its pixels as floats from 0 to 1. */
static optrace_tensor receive_pixels(const struct slot *slot)
{
    optrace_wait_event(slot->filled, optrace_current_stream());
    optrace_tensor pixels = optrace_cast(rows_in_use(slot->pixels, slot), OPTRACE_F32);
    return optrace_div(pixels, optrace_scalar(255));
}

static optrace_tensor predict(const struct model *model, optrace_tensor x)
{
    return optrace_add(optrace_matmul(x, model->weight.value), model->bias.value);
}

/* A scalar is a kernel argument, so a factor that changes each step builds no new kernel. */
static optrace_tensor scaled(optrace_tensor t, double factor)
{
    return optrace_mul(t, optrace_scalar(factor));
}

static void adam_update(const struct parameter *p, optrace_tensor gradient, int step)
{
    optrace_tensor m = optrace_lerp(p->m, gradient, optrace_scalar(1 - beta1));
    optrace_tensor v = optrace_lerp(p->v, optrace_square(gradient), optrace_scalar(1 - beta2));
    optrace_tensor spread = optrace_sqrt(scaled(v, 1 / (1 - pow(beta2, step))));
    optrace_tensor move = optrace_div(scaled(m, rate / (1 - pow(beta1, step))),
                                      optrace_add(spread, optrace_scalar(epsilon)));
    optrace_copy(p->value, optrace_sub(p->value, move));
    optrace_copy(p->m, m);
    optrace_copy(p->v, v);
}

static void train_step(struct model *model, const struct slot *slot)
{
    optrace_scope trace = optrace_enter_trace("train_step");
    optrace_tensor x = receive_pixels(slot);
    optrace_tensor truth = optrace_one_hot(rows_in_use(slot->labels, slot), CLASSES);

    /* Each row's share of the mean cross-entropy. optrace_backward differentiates their sum. */
    optrace_scope tape =
        optrace_enter_grad(2, (optrace_tensor[]){model->weight.value, model->bias.value});
    optrace_tensor hits = optrace_mul(optrace_log_softmax(predict(model, x), 1), truth);
    optrace_tensor gradients[2];
    optrace_backward(scaled(hits, -1 / (double)slot->batch_rows), (optrace_tensor){0}, gradients);
    optrace_exit(tape);
#ifdef HAVE_MPI
    for (int i = 0; i < 2 && model->ranks->count > 1; i++)
        optrace_mpi_all_reduce(model->ranks->all, gradients[i], MPI_SUM);
#endif

    model->steps++;
    adam_update(&model->weight, gradients[0], model->steps);
    adam_update(&model->bias, gradients[1], model->steps);
    optrace_record_event(slot->consumed, optrace_current_stream());
    optrace_exit(trace);
}

static void train_epoch(struct model *model, const struct images *images, struct slot slots[2],
                        optrace_stream copier)
{
    const bool show_progress = model->ranks->own == 0 && isatty(STDERR_FILENO);
    const int64_t batches = (images->count + BATCH_ROWS - 1) / BATCH_ROWS;
    upload(&slots[0], images, 0, model->ranks, copier);
    for (int64_t batch = 0; batch < batches && !optrace_error(); batch++) {
        if (show_progress && batch % 16 == 0)
            fprintf(stderr, "batch %" PRId64 " of %" PRId64 "\r", batch + 1, batches);
        if (batch + 1 < batches)
            upload(&slots[(batch + 1) % 2], images, (batch + 1) * BATCH_ROWS, model->ranks, copier);
        train_step(model, &slots[batch % 2]);
    }
}

struct score {
    float loss, accuracy;
};

static struct score evaluate(const struct model *model, const struct slot *slot)
{
    optrace_scope trace = optrace_enter_trace("evaluate");
    optrace_tensor logits = predict(model, receive_pixels(slot));
    optrace_tensor labels = optrace_unsqueeze(slot->labels, 1);
    optrace_tensor losses = optrace_neg(optrace_gather(optrace_log_softmax(logits, 1), 1, labels));
    optrace_tensor hits = optrace_eq(optrace_argmax(logits, 1), labels);
    optrace_tensor loss = optrace_keep(optrace_mean(losses, 0));
    optrace_tensor accuracy = optrace_keep(optrace_mean(optrace_cast(hits, OPTRACE_F32), 0));
    optrace_exit(trace);

    struct score score = {0};
    optrace_read(loss, &score.loss, sizeof score.loss);
    optrace_read(accuracy, &score.accuracy, sizeof score.accuracy);
    optrace_free(loss);
    optrace_free(accuracy);
    return score;
}

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static void train(const struct fashion_mnist *data, const struct ranks *ranks)
{
    optrace_scope arena = optrace_enter_arena(); /* owns everything that is made below */
    struct model model = {
        .weight = new_parameter(PIXELS), .bias = new_parameter(1), .ranks = ranks};
    struct slot slots[] = {new_slot(BATCH_ROWS), new_slot(BATCH_ROWS)};
    struct slot test = new_slot(data->test.count);
    optrace_stream copier = optrace_new_stream();
    optrace_set_stream_name(copier, "copier");
    upload(&test, &data->test, 0, &(struct ranks){.count = 1}, copier);

    if (ranks->own == 0)
        puts("epoch  test loss  accuracy  seconds  kernels built  peak bytes  races");
    for (int epoch = 1; epoch <= EPOCHS; epoch++) {
        double start = seconds_now();
        train_epoch(&model, &data->train, slots, copier);
        if (ranks->own != 0)
            continue;
        struct score score = evaluate(&model, &test);
        if (optrace_error())
            break;
        printf("%5d  %9.5f  %8.4f  %7.2f  %13" PRId64 "  %10" PRId64 "  %5" PRId64 "\n", epoch,
               score.loss, score.accuracy, seconds_now() - start, optrace_counter("kernels_built"),
               optrace_counter("peak_bytes"), optrace_counter("races"));
    }
    optrace_exit(arena);
}

int main(int argc, char **argv)
{
    const char *folder = argc > 1 ? argv[1] : FASHION_MNIST_FOLDER;
    if (argc > 2 || folder[0] == '-') {
        bool asked = strcmp(folder, "--help") == 0;
        fputs("usage: train [FOLDER]\n"
              "FOLDER holds Fashion-MNIST's four files (default: " FASHION_MNIST_FOLDER ").\n",
              asked ? stdout : stderr);
        return asked ? 0 : EXIT_BAD_INPUT;
    }
    struct fashion_mnist data;
    if (!fashion_mnist_read(folder, &data))
        return EXIT_BAD_INPUT;

    setvbuf(stdout, NULL, _IOLBF, 0); /* so that a pipe, too, gets each epoch as it ends */
    struct ranks ranks = join_ranks();
    const char *device = optrace_device_name();
    if (device && ranks.own == 0) {
        printf("Training on %" PRId64 " images, on %s", data.train.count, device);
        if (ranks.count > 1)
            printf(", in %d ranks", ranks.count);
        putchar('\n');
    }
    if (device)
        train(&data, &ranks);
    fashion_mnist_free(&data);

    /* The first error sticks, so one look covers every call above. */
    const optrace_diagnostic *error = optrace_error();
    if (error)
        fprintf(stderr, "train: %s: %s\nhint: %s\n", error->kind, error->message, error->hint);
    return leave_ranks(&ranks, error ? EXIT_LIBRARY_ERROR : 0);
}
