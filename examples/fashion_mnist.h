/* Reads Fashion-MNIST (Zalando Research) from its four IDX files, gzipped or not. */
#ifndef FASHION_MNIST_H
#define FASHION_MNIST_H

#include <stdbool.h>
#include <stdint.h>

/* Where Debian's dataset-fashion-mnist puts the files. */
#define FASHION_MNIST_FOLDER "/usr/share/datasets/fashion-mnist"

enum { IMAGE_SIDE = 28, PIXELS = IMAGE_SIDE * IMAGE_SIDE, CLASSES = 10 };

struct images {
    int64_t count;
    uint8_t *pixels; /* count rows of PIXELS */
    uint8_t *labels; /* each below CLASSES */
};

struct fashion_mnist {
    struct images train, test;
};

/* On failure this says why on stderr, and leaves nothing to free. */
bool fashion_mnist_read(const char *folder, struct fashion_mnist *data);
void fashion_mnist_free(struct fashion_mnist *data);

#endif
