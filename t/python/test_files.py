"""Weights and programs in files."""

from pathlib import Path

import numpy as np
import optrace as ot
import pytest
from support import assert_same

A = np.linspace(0, 1, 12, dtype=np.float32).reshape(3, 4)


def test_a_program_and_its_weights(tmp_path: Path) -> None:
    program, weights = tmp_path / "f.optrace", tmp_path / "f.safetensors"
    program.write_text(
        "optrace 1\ninput x: f32[n, 4]\ninput w: f32[3, 4]\ny = add(x, w)\noutput y"
    )
    ot.save_safetensors(weights, {"w": A, "unused": [1, 2]})
    assert ot.load_safetensors(weights)["unused"].tolist() == [1, 2]
    f = ot.load_function(program, weights)
    assert_same(f(A), 2 * A)
    with pytest.raises(ot.ShapeError, match="test_files.py"):
        f(A.T)
    with pytest.raises(TypeError, match="1 inputs"):
        f(A, A)
