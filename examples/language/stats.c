#include "stats.h"

#include <errno.h>
#include <string.h>
#include <time.h>

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

struct stats start_stats(void)
{
    return (struct stats){.started = seconds_now(), .token_seconds = json_array()};
}

void note_loaded(struct stats *stats, int64_t prompt_tokens)
{
    stats->loaded = stats->latest = seconds_now();
    stats->prompt_tokens = prompt_tokens;
    stats->launches = optrace_counter("kernel_launches");
}

void note_token(struct stats *stats)
{
    double now = seconds_now();
    json_array_append_new(stats->token_seconds, json_real(now - stats->latest));
    stats->latest = now;
    stats->latest_launches = optrace_counter("kernel_launches") - stats->launches;
    stats->launches += stats->latest_launches;
}

static double rate(double count, double seconds)
{
    return count > 0 && seconds > 0 ? count / seconds : 0;
}

void finish_stats(struct stats *stats, const struct model *model, const char *path)
{
    double prompt = json_real_value(json_array_get(stats->token_seconds, 0));
    double later_tokens = (double)json_array_size(stats->token_seconds) - 1;
    json_t *all = json_pack("{sf sf sf sf sI sI sI sI sI so}", "prompt_tokens_per_second",
                            rate((double)stats->prompt_tokens, prompt), "decode_tokens_per_second",
                            rate(later_tokens, stats->latest - stats->loaded - prompt),
                            "load_seconds", stats->loaded - stats->started, "first_token_seconds",
                            stats->loaded - stats->started + prompt, "launches_per_token",
                            (json_int_t)stats->latest_launches, "kernels_built",
                            (json_int_t)optrace_counter("kernels_built"), "peak_bytes",
                            (json_int_t)optrace_counter("peak_bytes"), "weight_bytes",
                            (json_int_t)model->weight_bytes, "cache_bytes",
                            (json_int_t)model->cache_bytes, "token_seconds", stats->token_seconds);
    if (path && json_dump_file(all, path, JSON_INDENT(2) | JSON_REAL_PRECISION(6)) != 0)
        refuse("%s: %s", path, strerror(errno));
    json_decref(all);
}
