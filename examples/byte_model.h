/* A small transformer that predicts the next byte of a text, and its training with AdamW. */
#ifndef EXAMPLES_BYTE_MODEL_H
#define EXAMPLES_BYTE_MODEL_H

#include <optrace.h>

enum { HEAD_WIDTH = 64, MAX_LAYERS = 32, MAX_PARAMETERS = 12 * MAX_LAYERS + 6 };

struct byte_model {
    int layers, width, length; /* the width is a multiple of HEAD_WIDTH */
    int count;                 /* of the tensors in each of the lists below */
    char names[MAX_PARAMETERS][32];
    optrace_tensor values[MAX_PARAMETERS];
    optrace_tensor means[MAX_PARAMETERS], squares[MAX_PARAMETERS]; /* of the gradients */
    int64_t steps;
};

/* Gives a model whose sizes are set its first weights, which are the same in each run. */
void byte_model_start(struct byte_model *model);
/* `text` is u8 [batch, length + 1]. Gives the mean loss before the step, as a new handle. */
optrace_tensor byte_model_train(struct byte_model *model, optrace_tensor text);

#endif
