/* PyTorch's side, which torch_peer.py runs in another process. */
#ifndef BENCH_PEER_H
#define BENCH_PEER_H

#include "timing.h"

/* `python` has PyTorch. Gives PyTorch's version. */
const char *peer_start(const char *python, const char *script);
/* Makes a workload's tensors. The script says what workloads there are. */
__attribute__((format(printf, 1, 2))) void peer_set_up(const char *format, ...);
/* A variant of that workload. It is absent if the peer has not been started. */
struct variant in_peer(const char *name);

#endif
