// llama.cpp's side of the comparison, with its default settings and a thread for each core.
//   llama_peer quantise FROM.gguf TO.gguf f16|q8|q4
//   llama_peer MODEL.gguf COUNT ID...      prints each new token's id and seconds as it comes
#include <llama.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <sched.h>
#include <string>
#include <vector>

static int quantise(const char *from, const char *to, const std::string &format)
{
    llama_model_quantize_params settings = llama_model_quantize_default_params();
    settings.ftype = format == "f16"  ? LLAMA_FTYPE_MOSTLY_F16
                     : format == "q8" ? LLAMA_FTYPE_MOSTLY_Q8_0
                                      : LLAMA_FTYPE_MOSTLY_Q4_0;
    return llama_model_quantize(from, to, &settings) != 0;
}

static int generate(const char *path, int count, std::vector<llama_token> tokens)
{
    cpu_set_t cores;
    sched_getaffinity(0, sizeof cores, &cores);
    llama_context_params settings = llama_context_default_params();
    settings.n_ctx = tokens.size() + count;
    settings.n_threads = settings.n_threads_batch = CPU_COUNT(&cores);
    llama_model *model = llama_model_load_from_file(path, llama_model_default_params());
    llama_context *context = model ? llama_init_from_model(model, settings) : nullptr;
    if (!context)
        return 1;
    const int vocabulary = llama_vocab_n_tokens(llama_model_get_vocab(model));
    for (int i = 0; i < count; i++) {
        auto start = std::chrono::steady_clock::now();
        if (llama_decode(context, llama_batch_get_one(tokens.data(), tokens.size())) != 0)
            return 1;
        const float *logits = llama_get_logits_ith(context, -1);
        tokens = {llama_token(std::max_element(logits, logits + vocabulary) - logits)};
        std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
        std::printf("%d %.6f\n", tokens[0], taken.count());
        std::fflush(stdout);
    }
    llama_free(context);
    llama_model_free(model);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc < 4)
        return 2;
    llama_log_set(
        [](ggml_log_level level, const char *text, void *) {
            if (level == GGML_LOG_LEVEL_ERROR)
                std::fputs(text, stderr);
        },
        nullptr);
    llama_backend_init();
    if (argc == 5 && std::string(argv[1]) == "quantise")
        return quantise(argv[2], argv[3], argv[4]);
    std::vector<llama_token> prompt;
    for (int i = 3; i < argc; i++)
        prompt.push_back(std::stoi(argv[i]));
    return generate(argv[1], std::stoi(argv[2]), prompt);
}
