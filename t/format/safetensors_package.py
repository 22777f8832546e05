"""The package writes every dtype, the command passes them through, and the package reads them."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import safetensors
from safetensors.numpy import save_file

DTYPES = {
    "f16": "f2",
    "f32": "f4",
    "f64": "f8",
    "i8": "i1",
    "u8": "u1",
    "i32": "i4",
    "i64": "i8",
}
SHAPES = [(), (0, 3), (5,), (2, 3, 4)]


def write_inputs() -> str:
    """Writes in.safetensors, and the same tensors as shards. Gives a program that takes them."""
    random = np.random.default_rng(1)
    arrays, program = {}, "optrace 1\n"
    for ours, theirs in [*DTYPES.items(), ("bool", "?"), ("bf16", "u2")]:
        for number, shape in enumerate(SHAPES):
            name = f"{ours}_{number}"
            arrays[name] = np.asarray(random.integers(0, 100, shape)).astype(theirs)
            program += f"input {name}: {ours}{list(shape)}\noutput {name}\n"
    names = sorted(arrays)
    parts = {"in": names, "even": names[::2], "odd": names[1::2]}
    for stem, part in parts.items():
        path = Path(f"{stem}.safetensors")
        save_file({name: arrays[name] for name in part}, path, {"note": "é"})
        # NumPy has no bf16, so those go as 16-bit integers, and are then renamed.
        data = path.read_bytes()
        end = 8 + int.from_bytes(data[:8], "little")
        header = data[8:end].replace(b'"U16"', b'"BF16"')
        path.write_bytes(len(header).to_bytes(8, "little") + header + data[end:])
    shards = {
        name: f"{stem}.safetensors" for stem in ("even", "odd") for name in parts[stem]
    }
    Path("in.index.json").write_text(json.dumps({"weight_map": shards}))
    return program


def read(path: str) -> dict[str, object]:
    return dict(safetensors.deserialize(Path(path).read_bytes()))


def main() -> None:
    Path("p.optrace").write_text(write_inputs())
    for number, source in enumerate(["in.safetensors", "in.index.json"], 1):
        result = f"out{number}.safetensors"
        subprocess.run(
            [sys.argv[1], "run", "p.optrace", "--in", source, "--out", result],
            check=True,
        )
        is_same = read(result) == read("in.safetensors") and len(
            read(result)
        ) == 9 * len(SHAPES)
        print(
            "ok" if is_same else "not ok",
            number,
            f"- every dtype and shape of {source} comes back",
        )
    print("1..2")


main()
