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
from dataclasses import dataclass, field
from pathlib import Path

import tokenizers

MODELS = {"gpt2": "GPT-2", "SmolLM2-135M-Instruct": "SmolLM2"}
FORMATS = ["f32", "f16", "q8", "q4"]
TARGETS = {
    **{f"decoding in {x}": "≥ 1.1" if x[0] == "f" else "≥ 1" for x in FORMATS},
    **{f"the prompt in {x}": "≥ 1.2" for x in FORMATS},
    "launches a token": "≤ 1",
    "the slowest token, ms": "≤ 2",
    "peak MB": "≤ 1.15",
    "the first token, s": "≤ 1",
}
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
        return max(self.seconds[4:])

    def median(self) -> float:
        return statistics.median(self.seconds[1:])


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


@dataclass
class Figure:
    ours: float
    ratio: float


def shown(ratio: float, target: str) -> str:
    """A target is such as "≥ 1.1". A ratio in bold misses it."""
    bound = float(target[2:])
    misses = ratio < bound if "≥" in target else ratio > bound
    return f"**{ratio:.2f}**" if misses else f"{ratio:.2f}"


def print_table(models: list[str], figures: list[dict[str, Figure]]) -> None:
    columns = [cell for m in models for cell in (MODELS[m], f"{MODELS[m]}'s ratio")]
    print("\n### Language models\n\n| Figure |", " | ".join(columns), "| Target |")
    print("|---|" + "--:|" * (len(columns) + 1))
    for name, target in TARGETS.items():
        found = [each[name] for each in figures if name in each]
        cells = [f"{x.ours:.3g} | {shown(x.ratio, target)}" for x in found]
        if cells:
            print("|", " | ".join([name, *cells, target]), "|")


class Comparison:
    def __init__(self, arguments: argparse.Namespace, model: str) -> None:
        self.arguments = arguments
        self.folder = f"{arguments.folder}/{model}"
        self.generate = [arguments.generate, self.folder]
        ids = output_of([*self.generate, "--tokenize", "--prompt", SENTENCES]).split()
        self.prompt = ids[:PROMPT_TOKENS]
        self.figures: dict[str, Figure] = {}

    def note_cost(self, name: str, ours: float, against: float) -> None:
        """Keeps the worst of the formats."""
        if name not in self.figures or ours / against > self.figures[name].ratio:
            self.figures[name] = Figure(ours, ours / against)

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

        rate = max(map(Run.decoding_rate, ours))
        self.figures[f"decoding in {weights}"] = Figure(
            rate, rate / max(map(Run.decoding_rate, llama))
        )
        rate = max(map(Run.prompt_rate, ours))
        self.figures[f"the prompt in {weights}"] = Figure(
            rate, rate / max(map(Run.prompt_rate, llama + torch))
        )
        self.note_costs(min(ours, key=lambda run: run.slowest() / run.median()))

    def note_costs(self, run: Run) -> None:
        config = json.loads(Path(self.folder, "config.json").read_text())
        layers = config.get("n_layer", config.get("num_hidden_layers"))
        needed = run.stats["weight_bytes"] + run.stats["cache_bytes"]
        self.note_cost(
            "launches a token", run.stats["launches_per_token"], 6 * layers + 4
        )
        self.note_cost("the slowest token, ms", run.slowest() * 1e3, run.median() * 1e3)
        self.note_cost("peak MB", run.stats["peak_bytes"] / 1e6, needed / 1e6)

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
        self.note_cost("the first token, s", ours, llama)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("generate")
    parser.add_argument("folder")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--models", nargs="+", default=list(MODELS), choices=MODELS)
    parser.add_argument(
        "--rows", nargs="+", default=[*FORMATS, "start"], choices=[*FORMATS, "start"]
    )
    parser.add_argument("--no-transformers", action="store_true")
    arguments = parser.parse_args()
    figures = []
    for model in arguments.models:
        comparison = Comparison(arguments, model)
        for name in arguments.rows:
            if name == "start":
                comparison.compare_starts()
            else:
                comparison.compare_format(name)
        figures.append(comparison.figures)
    print_table(arguments.models, figures)


main()
