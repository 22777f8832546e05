#include "decoder.h"

#include <math.h>

/* A long prompt goes through the model in chunks, which bounds the memory of its activations. */
enum { MAX_CHUNK = 256 };

static optrace_tensor on_device(const int64_t *tokens, int64_t count)
{
    optrace_tensor t = optrace_empty(OPTRACE_I64, DIMS(count));
    optrace_write(t, tokens, (size_t)count * sizeof *tokens);
    return t;
}

optrace_tensor choose_token(optrace_tensor logits, struct sampling sampling, int64_t position)
{
    if (sampling.temperature == 0)
        return optrace_argmax(logits, -1);
    /* Each draw needs a seed of its own, and runs with neighbouring seeds must share none. */
    uint64_t seed = (uint64_t)sampling.seed * UINT64_C(0x9e3779b97f4a7c15) + (uint64_t)position;
    optrace_tensor ids = {0};
    if (sampling.top_k && sampling.top_k < optrace_size(logits, -1))
        optrace_topk(logits, sampling.top_k, -1, &logits, &ids);
    /* With the largest at 0, no temperature is so low that they overflow. */
    logits = optrace_sub(logits, optrace_amax(logits, -1));
    logits = optrace_div(logits, optrace_scalar(fmax(sampling.temperature, 1e-30)));
    optrace_tensor choice = optrace_categorical(logits, -1, optrace_scalar_int((int64_t)seed));
    return ids.id ? optrace_gather(ids, -1, choice) : choice;
}

static optrace_tensor advance(struct decoder *decoder, const int64_t *tokens, int64_t count)
{
    const struct model *model = decoder->model;
    decoder->position += count;
    return model->family->forward(model, on_device(tokens, count), decoder->position - count);
}

/* Each step is one trace: the library plans it once, and replays the plan as the cache grows. */
int64_t next_token(struct decoder *decoder, const int64_t *tokens, int64_t count)
{
    for (; count > MAX_CHUNK; tokens += MAX_CHUNK, count -= MAX_CHUNK) {
        optrace_scope trace = optrace_enter_trace("prompt");
        advance(decoder, tokens, MAX_CHUNK);
        optrace_exit(trace);
    }
    optrace_scope trace = optrace_enter_trace(count > 1 ? "prompt" : "token");
    optrace_tensor last = optrace_narrow(advance(decoder, tokens, count), 0, count - 1, 1);
    optrace_tensor logits = multiply(last, decoder->model->output);
    if (decoder->logits.id)
        optrace_copy(optrace_narrow(decoder->logits, 0, decoder->steps, 1), logits);
    optrace_tensor choice =
        optrace_keep(choose_token(logits, decoder->sampling, decoder->position));
    optrace_exit(trace);

    int64_t token = 0;
    optrace_read(choice, &token, sizeof token);
    optrace_free(choice);
    stop_on_library_error();
    decoder->steps++;
    return token;
}

double perplexity_of(const struct model *model, const int64_t *tokens, int64_t count)
{
    struct decoder decoder = {.model = model};
    double log_likelihood = 0;
    for (int64_t left; (left = count - 1 - decoder.position) > 0;) {
        const int64_t *chunk = tokens + decoder.position,
                      length = left < MAX_CHUNK ? left : MAX_CHUNK;
        optrace_scope trace = optrace_enter_trace("perplexity");
        optrace_tensor logits = multiply(advance(&decoder, chunk, length), model->output);
        optrace_tensor truth = optrace_unsqueeze(on_device(chunk + 1, length), 1);
        optrace_tensor each =
            optrace_sub(optrace_gather(logits, 1, truth), optrace_logsumexp(logits, 1));
        optrace_tensor total = optrace_keep(optrace_sum(each, 0));
        optrace_exit(trace);
        float sum = 0;
        optrace_read(total, &sum, sizeof sum);
        optrace_free(total);
        stop_on_library_error();
        log_likelihood += sum;
    }
    return exp(-log_likelihood / (double)(count - 1));
}
