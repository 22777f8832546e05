"""Exports a picture classifier for examples/classify.c, which runs it with no Python.

It writes NAME.optrace, NAME.safetensors and NAME.labels, and needs torch and timm.
"""

import argparse
from pathlib import Path

import optrace.torch
import timm
import torch

SIDE = 224


class Classifier(torch.nn.Module):
    """From pictures, with red, green and blue from 0 to 1, to the chance of each class."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model
        for name in ("mean", "std"):
            colours = torch.tensor(model.pretrained_cfg[name]).reshape(3, 1, 1)
            self.register_buffer(name, colours)

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        return self.model((pictures - self.mean) / self.std).softmax(-1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", metavar="NAME")
    parser.add_argument(
        "--model",
        default="hf-hub:timm/resnet18.a1_in1k",
        help="a model of timm's that was trained on ImageNet (default: %(default)s)",
    )
    options = parser.parse_args()
    model = timm.create_model(options.model, pretrained=True)
    classes = timm.data.ImageNetInfo(timm.data.infer_imagenet_subset(model))
    labels = map(classes.index_to_description, range(classes.num_classes()))

    # The first axis stays symbolic, so the files serve for any number of pictures.
    example = torch.zeros(1, 3, SIDE, SIDE)
    optrace.torch.export(Classifier(model).eval(), (example,), options.name)
    Path(f"{options.name}.labels").write_text("".join(f"{x}\n" for x in labels))


if __name__ == "__main__":
    main()
