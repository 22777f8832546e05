"""Teach a small network the reaction of front.f90, and write MODEL.optrace and MODEL.safetensors."""

import sys

import optrace.torch
import torch


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit("usage: export_reaction.py MODEL")
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.Linear(1, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1)
    )
    u = torch.linspace(-0.1, 1.1, 256).unsqueeze(1)
    rates = u * (1 - u) * (u - 0.25)
    optimizer = torch.optim.LBFGS(
        model.parameters(), max_iter=500, line_search_fn="strong_wolfe"
    )

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        error = (1000 * (model(u) - rates)).square().mean()
        error.backward()
        return error

    optimizer.step(loss)
    # The batch size stays symbolic, so the solver may have any number of cells.
    optrace.torch.export(model.eval(), u, sys.argv[1])


if __name__ == "__main__":
    main()
