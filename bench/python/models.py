"""Hub models under torch.compile, with our back end and with Inductor, on the same cores.

usage: models.py [--rounds N] [NAME]...     It needs torch and transformers, and timm for ResNet.
"""

import argparse
import logging
import statistics
import time
from typing import Any

import optrace.torch
import torch
import transformers


def load(name: str) -> tuple[Any, torch.Tensor]:
    images, tokens = torch.randn(1, 3, 224, 224), torch.randint(1000, 5000, (1, 128))
    if name == "resnet18":
        import timm

        return timm.create_model(
            "hf-hub:timm/resnet18.a1_in1k", pretrained=True
        ), images
    model = transformers.AutoModel.from_pretrained(HUB_NAMES[name], dtype=torch.float32)
    model.config.use_cache = False
    return model, images if name == "vit" else tokens


HUB_NAMES = {
    "bert": "google-bert/bert-base-uncased",
    "vit": "google/vit-base-patch16-224",
    "gpt2": "openai-community/gpt2",
}


class CountingHandler(logging.StreamHandler):  # type: ignore[type-arg]
    count = 0

    def emit(self, record: logging.LogRecord) -> None:
        self.count += 1
        super().emit(record)


def first(result: Any) -> Any:
    return result if isinstance(result, torch.Tensor) else result[0]


def milliseconds(model: Any, x: torch.Tensor) -> float:
    time.sleep(0.02)  # the other side's threads stop spinning
    start = time.perf_counter()
    model(x)
    return (time.perf_counter() - start) * 1e3


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rounds", type=int, default=10, help="0 only compares the results"
    )
    parser.add_argument("names", nargs="*", default=["resnet18", *HUB_NAMES])
    options, left, ratios = parser.parse_args(), CountingHandler(), []
    logging.getLogger("optrace.torch").addHandler(left)
    print("| Model | Largest error | Ops left to PyTorch | ms | × eager | × Inductor |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in options.names:
        torch.manual_seed(0)
        torch.compiler.reset()
        model, x = load(name)
        wanted, left.count = first(model.eval()(x)), 0
        ours = torch.compile(model, backend=optrace.torch.backend)
        error = ((first(ours(x)) - wanted).abs().max() / wanted.abs().max()).item()
        if not error < 1e-4:
            raise SystemExit(f"{name} differs from eager PyTorch by {error:.1e}")
        row = f"| {name} | {error:.0e} | {left.count} |"
        if options.rounds:
            sides = ours, model, torch.compile(model)
            times = [
                [milliseconds(side, x) for side in sides]
                for _ in range(options.rounds + 2)
            ]
            own, eager, inductor = map(statistics.median, zip(*times[2:], strict=True))
            ratios.append(own / inductor)
            row += f" {own:.0f} | {own / eager:.2f} | {own / inductor:.2f} |"
        print(row, flush=True)
    if ratios:
        print(f"| geometric mean | | | | | {statistics.geometric_mean(ratios):.2f} |")


if __name__ == "__main__":
    main()
