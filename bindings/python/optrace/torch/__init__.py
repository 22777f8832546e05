"""PyTorch's models on optrace: a back end for torch.compile, and an exporter."""

from ._backend import backend
from ._export import export

__all__ = ["backend", "export"]
