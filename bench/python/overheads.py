"""The time of an op on a tiny array, inside a trace, as a ratio to NumPy's in the same run."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import optrace as ot

OPS, ROUNDS = 200, 300
Step = Callable[[Any, Any, Any], Any]
STEPS: dict[str, Step] = {
    "`x + y`": lambda xp, x, y: x + y,
    "`x * 0.5`": lambda xp, x, y: x * 0.5,
    "`tanh(x)`": lambda xp, x, y: xp.tanh(x),
}


def chain(step: Step, xp: Any, x: Any, y: Any) -> Any:
    for _ in range(OPS):
        x = step(xp, x, y)
    return x


def seconds_of(work: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    work(*arguments)
    seconds = time.perf_counter() - start
    ot.device_synchronize()
    return seconds


def main() -> None:
    host = np.linspace(0.5, 1, 4, dtype=np.float32)
    x, traced = ot.asarray(host), ot.compile(chain)
    print("\n### Python\n")
    print("| An op on 4 floats | ns in a trace | ns in NumPy | Ratio | Target |")
    print("|---|--:|--:|--:|--:|")
    for name, step in STEPS.items():
        wanted = chain(step, np, host, host)
        np.testing.assert_allclose(traced(step, ot, x, x), wanted, rtol=1e-4)
        rounds = [
            (
                seconds_of(traced, step, ot, x, x),
                seconds_of(chain, step, np, host, host),
            )
            for _ in range(ROUNDS)
        ]
        ours, theirs = np.median(rounds, axis=0) / OPS * 1e9
        print(f"| {name} | {ours:.0f} | {theirs:.0f} | {ours / theirs:.2f} | 2 |")


if __name__ == "__main__":
    main()
