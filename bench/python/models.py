"""Hub models under torch.compile, with our back end and with Inductor, on the same cores.

It needs torch, transformers and timm, and prints a Markdown table.
"""

import argparse
import ctypes
import logging
import statistics
import time
from typing import Any

import optrace.torch
import timm
import torch
import torch._inductor.config
import transformers

MODELS = {
    "ResNet-18": "timm/resnet18.a1_in1k",
    "BERT": "google-bert/bert-base-uncased",
    "ViT": "google/vit-base-patch16-224",
    "GPT-2": "openai-community/gpt2",
}


def load(path: str, batch: int) -> tuple[Any, torch.Tensor]:
    images = torch.randn(batch, 3, 224, 224)
    if path.startswith("timm/"):
        return timm.create_model(f"hf-hub:{path}", pretrained=True).eval(), images
    model = transformers.AutoModel.from_pretrained(path, dtype=torch.float32).eval()
    model.config.use_cache = False
    if model.main_input_name == "pixel_values":
        return model, images
    return model, torch.randint(1000, 5000, (batch, 128))


class CountingHandler(logging.StreamHandler):  # type: ignore[type-arg]
    count = 0

    def emit(self, record: logging.LogRecord) -> None:
        self.count += 1
        super().emit(record)


def keep_freed_memory() -> None:
    """Otherwise glibc gives PyTorch's large tensors back, and each call faults them in."""
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
    if mallopt:
        mallopt(-4, 0)  # M_MMAP_MAX
        mallopt(-1, 2**31 - 1)  # M_TRIM_THRESHOLD


def first(result: Any) -> Any:
    return result if isinstance(result, torch.Tensor) else result[0]


def best_of_turn(model: Any, x: torch.Tensor) -> float:
    """Give milliseconds. A turn has at least two calls, since the first finds cold caches."""
    time.sleep(0.02)  # the other side's threads stop spinning
    times: list[float] = []
    while len(times) < 2 or sum(times) < 150:
        start = time.perf_counter()
        model(x)
        times.append((time.perf_counter() - start) * 1e3)
    return min(times)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--batch", type=int, default=1, help="images or texts in a call"
    )
    parser.add_argument(
        "--rounds", type=int, default=6, help="0 only compares the results"
    )
    parser.add_argument(
        "names",
        nargs="*",
        default=list(MODELS),
        metavar="NAME",
        help=f"{', '.join(MODELS)}, or another model's name on the hub",
    )
    return parser.parse_args()


@torch.no_grad()
def main() -> None:
    options, left, ratios = parse_options(), CountingHandler(), []
    logging.getLogger("optrace.torch").addHandler(left)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch._inductor.config.compile_threads = 1  # helpers would run in others' turns
    keep_freed_memory()
    print("\n### PyTorch models\n")
    print("| Model | Largest error | Ops left to PyTorch | ms | × eager | × Inductor |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in options.names:
        torch.manual_seed(0)
        torch.compiler.reset()
        model, x = load(MODELS.get(name, name), options.batch)
        wanted, left.count = first(model(x)), 0
        ours = torch.compile(model, backend=optrace.torch.backend)
        error = ((first(ours(x)) - wanted).abs().max() / wanted.abs().max()).item()
        if not error < 1e-4:
            raise SystemExit(f"{name} differs from eager PyTorch by {error:.1e}")
        row = f"| {name} | {error:.0e} | {left.count} |"
        if options.rounds:
            sides = ours, model, torch.compile(model)
            turns = [[best_of_turn(f, x) for f in sides] for _ in range(options.rounds)]
            own, eager, inductor = map(min, zip(*turns, strict=True))
            ratios.append(own / inductor)
            row += f" {own:.1f} | {own / eager:.2f} | {own / inductor:.2f} |"
        print(row, flush=True)
    if ratios:
        mean = statistics.geometric_mean(ratios)
        bold = "**" if mean > 1 else ""
        print(f"| geometric mean | | | | | {bold}{mean:.2f}{bold} |")


if __name__ == "__main__":
    main()
