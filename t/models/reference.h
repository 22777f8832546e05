/* Tiny GPT-2 and Llama models with seeded weights, in plain C and double precision. It shares no
 * code with the example or the library. */
#ifndef T_MODELS_REFERENCE_H
#define T_MODELS_REFERENCE_H

#include <stdbool.h>
#include <stdint.h>

enum { VOCABULARY = 300, POSITIONS = 24, LAYERS = 2, WIDTH = 64, INNER = 96, HEADS = 4 };

struct tiny_model {
    bool is_llama;       /* which is stored in bf16 and in shards; GPT-2 is one file of f32 */
    const char *weights; /* the format that matrices are rounded to, as --weights names it */
};

/* Gives the logits after each token. It makes the weights as it meets them. */
void run_reference(struct tiny_model wanted, const int64_t *tokens, int count,
                   double (*logits)[VOCABULARY]);
/* Writes config.json and the weights of the latest run into a folder, which exists. */
bool write_model(const char *folder);

#endif
