/* Says what pictures show, with a model that was exported from PyTorch. It needs no Python.
 *
 *     python examples/python/export_classifier.py resnet18
 *     classify resnet18.optrace resnet18.safetensors resnet18.labels cat.jpg ship.png
 *
 * The model takes [pictures, 3, 224, 224] with colours from 0 to 1, and gives [pictures, classes].
 */
#include <optrace.h>

#include <stb/stb_image.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { COLOURS = 3, SIDE = 224, MOST_SHOWN = 5 };

/* Cuts the largest square out of the middle, and scales it to the model's size. */
static optrace_tensor fitted(optrace_tensor pixels, int height, int width)
{
    int side = height < width ? height : width;
    optrace_tensor square = optrace_narrow(pixels, 0, (height - side) / 2, side);
    square = optrace_narrow(square, 1, (width - side) / 2, side);
    optrace_tensor planes = optrace_permute(square, 3, (int[]){2, 0, 1});
    planes = optrace_div(optrace_cast(planes, OPTRACE_F32), optrace_scalar(255));
    /* Interpolation alone would skip most pixels of a large picture. */
    int step = side / SIDE;
    if (step > 1)
        planes = optrace_avg_pool2d(planes, step, step, step, step, 0, 0, false, false);
    return optrace_resize_bilinear(planes, SIDE, SIDE, false);
}

static bool load_picture(const char *path, optrace_tensor place)
{
    int width, height;
    unsigned char *bytes = stbi_load(path, &width, &height, NULL, COLOURS);
    if (!bytes) {
        fprintf(stderr, "classify: %s: %s\n", path, stbi_failure_reason());
        return false;
    }
    optrace_scope trace = optrace_enter_trace("picture");
    optrace_tensor pixels = optrace_empty(OPTRACE_U8, 3, (int64_t[]){height, width, COLOURS});
    optrace_write(pixels, bytes, (size_t)height * (size_t)width * COLOURS);
    optrace_copy(place, fitted(pixels, height, width));
    optrace_exit(trace);
    stbi_image_free(bytes);
    return !optrace_error();
}

static void free_labels(char **labels, int64_t count)
{
    for (int64_t i = 0; labels && i < count; i++)
        free(labels[i]);
    free(labels);
}

/* The file has a line for each class. */
static char **load_labels(const char *path, int64_t count)
{
    FILE *file = fopen(path, "r");
    if (!file) {
        perror(path);
        return NULL;
    }
    char **labels = calloc((size_t)count, sizeof *labels);
    int64_t loaded = 0;
    for (size_t room = 0; labels && loaded < count; loaded++, room = 0) {
        if (getline(&labels[loaded], &room, file) < 0)
            break;
        labels[loaded][strcspn(labels[loaded], "\r\n")] = '\0';
    }
    bool fits = loaded == count && getc(file) == EOF;
    fclose(file);
    if (fits)
        return labels;
    fprintf(stderr, "classify: %s must have a line for each of %lld classes\n", path,
            (long long)count);
    free_labels(labels, count);
    return NULL;
}

static bool print_best(optrace_tensor chances, const char *label_path, int count, char **paths)
{
    int64_t classes = optrace_size(chances, 1);
    int64_t shown = classes < MOST_SHOWN ? classes : MOST_SHOWN;
    optrace_tensor values, indices;
    optrace_topk(chances, shown, 1, &values, &indices);
    char **labels = optrace_error() ? NULL : load_labels(label_path, classes);
    for (int picture = 0; labels && picture < count; picture++) {
        float chance[MOST_SHOWN];
        int64_t best[MOST_SHOWN];
        optrace_read(optrace_select(values, 0, picture), chance, (size_t)shown * sizeof *chance);
        optrace_read(optrace_select(indices, 0, picture), best, (size_t)shown * sizeof *best);
        if (optrace_error())
            break;
        puts(paths[picture]);
        for (int i = 0; i < shown; i++)
            printf("%7.1f%%  %s\n", 100.0 * chance[i], labels[best[i]]);
    }
    bool is_printed = labels && !optrace_error();
    free_labels(labels, classes);
    return is_printed;
}

/* All the pictures go through the model as one batch. */
static bool classify(optrace_function model, const char *label_path, int count, char **paths)
{
    if (optrace_input_count(model) != 1 || optrace_output_count(model) != 1) {
        optrace_set_error("bad_argument", "the model must have one input and one output");
        return false;
    }
    optrace_value batch, chances;
    batch.tensor = optrace_empty(OPTRACE_F32, 4, (int64_t[]){count, COLOURS, SIDE, SIDE});
    for (int picture = 0; picture < count; picture++)
        if (!load_picture(paths[picture], optrace_select(batch.tensor, 0, picture)))
            return false;
    optrace_call(model, &batch, &chances, NULL, 0);
    return !optrace_error() && print_best(chances.tensor, label_path, count, paths);
}

int main(int argc, char **argv)
{
    if (argc < 5) {
        fprintf(stderr, "usage: classify MODEL.optrace WEIGHTS.safetensors LABELS PICTURE...\n");
        return 2;
    }
    optrace_scope arena = optrace_enter_arena();
    optrace_function model = optrace_load_function(argv[1], argv[2]);
    bool is_done = !optrace_error() && classify(model, argv[3], argc - 4, argv + 4);
    if (optrace_error())
        fprintf(stderr, "classify: %s\n", optrace_error()->message);
    optrace_free_function(model);
    optrace_exit(arena);
    return !is_done;
}
