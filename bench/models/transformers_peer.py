"""transformers' side of the comparison, in f32: transformers_peer.py FOLDER COUNT ID...

It prints each new token's id and seconds. A short pass comes first, to load PyTorch's kernels.
"""

import sys
import time
import warnings

import torch
import transformers


def main() -> None:
    warnings.simplefilter("ignore", FutureWarning)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModelForCausalLM.from_pretrained(
        sys.argv[1], dtype=torch.float32
    )
    tokens, cache = torch.tensor([[int(word) for word in sys.argv[3:]]]), None
    with torch.inference_mode():
        model(tokens[:, :4])
        for _ in range(int(sys.argv[2])):
            start = time.perf_counter()
            result = model(tokens, past_key_values=cache, logits_to_keep=1)
            tokens, cache = result.logits.argmax(-1), result.past_key_values
            print(int(tokens), time.perf_counter() - start)


main()
