"""Times examples/generate, llama.cpp and transformers on the models that prepare.sh has fetched.

Each run is a new process. The programs take turns, and each figure is the best of the rounds.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import tokenizers

MODELS = ["gpt2", "SmolLM2-135M-Instruct"]
FORMATS = ["f32", "f16", "q8", "q4"]
DECODING_TARGETS = {"f32": 1.1, "f16": 1.1, "q8": 1.0, "q4": 1.0}
PROMPT_TOKENS, NEW_TOKENS = 128, 64
SENTENCES = (
    "The ferry left the harbour at dawn, and by noon the island was in sight. " * 20
)


@dataclass
class Run:
    tokens: list[int]
    seconds: list[float]
    stats: dict[str, float] = field(default_factory=dict)

    def prompt_rate(self) -> float:
        return PROMPT_TOKENS / self.seconds[0]

    def decoding_rate(self) -> float:
        return (len(self.seconds) - 1) / sum(self.seconds[1:])

    def slowest(self) -> float:
        return max(self.seconds[4:]) / statistics.median(self.seconds[1:])


def output_of(command: list[str]) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def seconds_to_first_byte(command: list[str]) -> float:
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout and process.stdout.read(1)
        seconds = time.perf_counter() - start
        process.communicate()
    return seconds


def run_peer(command: list[str]) -> Run:
    lines = [line.split() for line in output_of(command).splitlines()]
    return Run([int(line[0]) for line in lines], [float(line[1]) for line in lines])


def row(
    name: str, figures: list[float | None], ratio: float | None, target: str = ""
) -> None:
    """A target is such as "≥ 1.1". A ratio in bold misses it."""
    cells = [
        "" if x is None else f"{x:.0f}" if x >= 100 else f"{x:.3g}" for x in figures
    ]
    shown = "" if ratio is None else f"{ratio:.2f}"
    if (
        ratio is not None
        and target
        and (ratio - float(target[2:])) * (1 if "≥" in target else -1) < 0
    ):
        shown = f"**{shown}**"
    print("|", " | ".join([name, *cells, shown, target]), "|", flush=True)


class Comparison:
    def __init__(self, arguments: argparse.Namespace, model: str) -> None:
        self.arguments = arguments
        self.folder = f"{arguments.folder}/{model}"
        self.generate = [arguments.generate, self.folder]
        ids = output_of([*self.generate, "--tokenize", "--prompt", SENTENCES]).split()
        self.prompt = ids[:PROMPT_TOKENS]

    def ours(self, weights: str, count: int = NEW_TOKENS) -> Run:
        with tempfile.NamedTemporaryFile() as file:
            options = ["-n", str(count), "--weights", weights, "--stats", file.name]
            printed = output_of(
                [*self.generate, "--tokens", ",".join(self.prompt), *options]
            )
            stats = json.loads(Path(file.name).read_text())
        return Run(
            [int(word) for word in printed.split()], stats.pop("token_seconds"), stats
        )

    def llama_command(self, weights: str, count: int) -> list[str]:
        peer = f"{self.arguments.folder}/llama_peer"
        return [peer, f"{self.folder}-{weights}.gguf", str(count), *self.prompt]

    def transformers(self) -> Run:
        peer = str(Path(__file__).with_name("transformers_peer.py"))
        return run_peer(
            [sys.executable, peer, self.folder, str(NEW_TOKENS), *self.prompt]
        )

    def compare_format(self, weights: str) -> None:
        self.ours(weights, 8)  # puts the kernels on disk
        ours, llama, torch = [], [], []
        for _ in range(self.arguments.rounds):
            ours.append(self.ours(weights))
            llama.append(run_peer(self.llama_command(weights, NEW_TOKENS)))
            if weights == "f32" and not self.arguments.no_transformers:
                torch.append(self.transformers())
        if torch and torch[0].tokens != ours[0].tokens:
            sys.exit(f"{self.folder}: the tokens differ from those of transformers")

        def best(rate: Callable[[Run], float]) -> list[float]:
            return [max(map(rate, runs), default=0) for runs in (ours, llama, torch)]

        rates = best(Run.decoding_rate)
        name = f"decoding in {weights}, tokens a second"
        row(
            name,
            [x or None for x in rates],
            rates[0] / rates[1],
            f"≥ {DECODING_TARGETS[weights]}",
        )
        rates = best(Run.prompt_rate)
        name = f"the prompt in {weights}, tokens a second"
        row(name, [x or None for x in rates], rates[0] / max(rates[1:]), "≥ 1.2")
        self.report_costs(weights, ours)

    def report_costs(self, weights: str, runs: list[Run]) -> None:
        config, stats = (
            json.loads(Path(self.folder, "config.json").read_text()),
            runs[0].stats,
        )
        allowed = 6 * config.get("n_layer", config.get("num_hidden_layers")) + 4
        launches, peak = stats["launches_per_token"], stats["peak_bytes"]
        row(
            f"launches a token in {weights}, of {allowed}",
            [launches, None, None],
            launches / allowed,
            "≤ 1",
        )
        row(
            f"the slowest token in {weights}, × the median",
            [None] * 3,
            min(map(Run.slowest, runs)),
            "≤ 2",
        )
        needed = stats["weight_bytes"] + stats["cache_bytes"]
        row(
            f"peak MB in {weights}, × weights and cache",
            [peak / 1e6, None, None],
            peak / needed,
            "≤ 1.15",
        )

    def compare_starts(self) -> None:
        """llama.cpp loads its vocabulary too, so we are given text, of as many tokens."""
        tokenizer = tokenizers.Tokenizer.from_file(f"{self.folder}/tokenizer.json")
        text = tokenizer.decode([int(word) for word in self.prompt])
        commands = [
            [*self.generate, "--prompt", text, "-n", "1", "--weights", "f32"],
            self.llama_command("f32", 1),
        ]
        rounds = [
            [seconds_to_first_byte(c) for c in commands]
            for _ in range(self.arguments.rounds + 1)
        ]
        ours, llama = map(min, zip(*rounds, strict=True))
        row(
            "seconds to the first token in f32",
            [ours, llama, None],
            ours / llama,
            "≤ 1",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("generate")
    parser.add_argument("folder")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument(
        "--rows", nargs="+", default=[*FORMATS, "start"], choices=[*FORMATS, "start"]
    )
    parser.add_argument("--no-transformers", action="store_true")
    arguments = parser.parse_args()
    for model in arguments.models:
        print(
            f"\n| {model} | Ours | llama.cpp | transformers | Ratio | Target |\n|---|--:|--:|--:|--:|--:|"
        )
        comparison = Comparison(arguments, model)
        for name in arguments.rows:
            if name == "start":
                comparison.compare_starts()
            else:
                comparison.compare_format(name)


main()
