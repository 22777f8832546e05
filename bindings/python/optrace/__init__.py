"""Array and stream ops that are traced, checked for races, fused and run on an accelerator.

The names here follow the Python array API standard where it has one. `optrace.ops` has
every op under its C name.
"""

import importlib as _importlib
import os as _os
import typing as _typing

from . import _core, _errors, ops
from ._array import *
from ._control import *
from ._convert import *
from ._creation import *
from ._dtypes import *
from ._elementwise import *
from ._enums import DType as DType
from ._errors import *
from ._exported import *
from ._files import *
from ._formulas import *
from ._functions import *
from ._linear_algebra import *
from ._manipulation import *
from ._scopes import *
from ._sorting import *
from ._statistics import *
from ._streams import *
from ._transforms import *

__version__ = ops.version()

_core.set_hooks(_os.path.dirname(__file__) + _os.sep, _errors.make_error, asarray)


def __getattr__(name: str) -> _typing.Any:
    """`optrace.torch` imports PyTorch, so it is loaded on first use."""
    if name == "torch":
        return _importlib.import_module(".torch", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
