"""examples/generate against the transformers and tokenizers packages.

usage: against_transformers.py GENERATE MODELS [tokenizers|settings|real|perplexity]...
"""

import json
import math
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers
from safetensors.torch import load_file
from tokenizers import decoders, normalizers, pre_tokenizers, processors

GENERATE = sys.argv[1]
REAL = [Path(sys.argv[2], name) for name in ("gpt2", "SmolLM2-135M-Instruct")]
STORY = """The village stood at the end of a long valley, where the river slowed and spread into marshes. \
Most of the people who lived there kept sheep, and a few of them fished. In the spring the road was often \
under water, so the children went to school by boat, and the doctor came only when he was sent for. Nobody \
thought this strange. When the new bridge was finally built, the older families complained that it would bring \
noise and strangers, and they were right about both. But it also brought a market, a library and a bus that ran \
twice a day. Within ten years the population had doubled. The school needed a second teacher, and the inn, which \
had been closed since the war, opened its doors again. Visitors came to watch the birds in the marshes, and some \
of them liked the place so much that they stayed. Today it is hard to find anyone who remembers the boats, \
although one of them is still kept in the church, with a small sign that explains what it was for."""
AWKWARD = [
    "I'M sure they'll've 12345.6789 ½ ² ٣٤ Ⅷ isn’t",
    "  two  spaces \t\ttabs\r\n\r\n lines \n",
    "naïve nai\u0308ve ǅ ß İ ſ 日本語のテキスト 한국어 ภาษาไทย हिन्दी עברית العربية",
    "👩\u200d👩\u200d👧 🇳🇴 ☃\ufe0f 𝔘𝔫𝔦 \U0010ffff \ufffd \ufeff",
    "a\u00a0\u00a0b \u180e\u180e c\u0085\u0085d\u2028 \u3000\u200b \x1c\x1f\x0b\x0c\x7f\x01\x04\xad e",
    "<|endoftext|> <|im_start|>user\n<|im_end|><s> </s><|endof ▁x▁▁ <0x41>",
    "a" * 3000 + " " * 3000 + "!" * 3000,
    " ",
]
LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
results: list[bool] = []


def check(passed: bool, name: str) -> None:
    results.append(passed)
    print("ok" if passed else "not ok", len(results), "-", name, flush=True)


def generate(folder: Path, *options: object) -> str:
    command = [GENERATE, str(folder), *map(str, options)]
    return subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.decode()


def compare_tokenizer(folder: Path, name: str) -> None:
    theirs = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    chance, parts = (
        random.Random(1),
        [*"".join(AWKWARD[:6]), *" ".join(AWKWARD[:6]).split(" ")],
    )
    texts = [
        STORY,
        *AWKWARD,
        *("".join(chance.choices(parts, k=1500)) for _ in range(3)),
    ]
    wrong = [
        text[:40]
        for text in texts
        if generate(folder, "--tokenize", "--prompt", text).split()
        != list(map(str, theirs.encode(text).ids))
    ]
    check(
        not wrong,
        f"{name}: the tokenizer gives the same ids {ascii(wrong) if wrong else ''}",
    )


def trained(normalizer: Any, pre_tokenizer: Any, **settings: Any) -> Any:
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(unk_token="<unk>"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    special = ["<unk>", "<s>", "</s>"]
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=600, special_tokens=special, show_progress=False
    )
    tokenizer.train_from_iterator(
        [*STORY.split(". "), *AWKWARD[:2], "aaaaaaaa!!!!"], trainer
    )
    tokenizer.post_processor = processors.TemplateProcessing(
        "<s> $A", special_tokens=[("<s>", 1)]
    )
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback()]
    )
    described = json.loads(tokenizer.to_str())
    vocabulary = described["model"]["vocab"]
    vocabulary.update(
        {f"<0x{byte:02X}>": len(vocabulary) + byte for byte in range(256)}
    )
    described["model"].update(settings)
    described["added_tokens"][2]["normalized"] = True
    return described


def test_tokenizers(scratch: Path) -> None:
    for folder in REAL:
        compare_tokenizer(folder, folder.name)
    marked = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    split = pre_tokenizers.Split(tokenizers.Regex(LLAMA3_PATTERN), "isolated")
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    first = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    shutil.copy(REAL[1] / "config.json", scratch)
    for name, described in {
        "Llama 2's kind": trained(marked, None, byte_fallback=True, fuse_unk=True),
        "Llama 2's newer kind": trained(None, first, byte_fallback=True),
        "Llama 3's kind": trained(
            None, pre_tokenizers.Sequence([split, as_bytes]), ignore_merges=True
        ),
        "words with unknowns": trained(None, pre_tokenizers.Metaspace(), fuse_unk=True),
        "a prefix space": trained(
            None, pre_tokenizers.ByteLevel(add_prefix_space=True)
        ),
    }.items():
        (scratch / "tokenizer.json").write_text(json.dumps(described))
        compare_tokenizer(scratch, name)


def load(folder: Path) -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32
    )


def compare_model(folder: Path, prompt: list[int], count: int, scratch: Path) -> None:
    """Our tokens are transformers' greedy ones if each is the likeliest after those before it."""
    path = scratch / "logits.safetensors"
    printed = generate(
        folder, "--tokens", ",".join(map(str, prompt)), "-n", count, "--logits", path
    )
    tokens = [int(word) for word in printed.split()]
    theirs = load(folder)(torch.tensor([prompt + tokens[:-1]])).logits[0, -count:]
    miss = float((load_file(path)["logits"] - theirs).abs().max())
    check(
        theirs.argmax(-1).tolist() == tokens and miss < 2e-3,
        f"{folder.name}: {count} tokens after {len(prompt)} are the same, and the logits within {miss:.1e}",
    )


def test_settings(scratch: Path) -> None:
    rope = {
        "rope_type": "llama3",
        "rope_theta": 500.0,
        "factor": 8.0,
        "low_freq_factor": 1.0,
    }
    rope |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 64}
    shared = {
        "vocab_size": 211,
        "num_hidden_layers": 2,
        "hidden_size": 40,
        "num_attention_heads": 4,
    }
    llama = {
        "intermediate_size": 52,
        "num_key_value_heads": 1,
        "head_dim": 12,
        "rope_parameters": rope,
    }
    llama |= {"attention_bias": True, "mlp_bias": True, "hidden_act": "gelu"}
    gpt2 = {
        "activation_function": "relu",
        "scale_attn_weights": False,
        "tie_word_embeddings": False,
    }
    for config in (
        transformers.LlamaConfig(**shared, **llama),
        transformers.GPT2Config(**shared, **gpt2),
    ):
        torch.manual_seed(1)
        model = transformers.AutoModelForCausalLM.from_config(config)
        for parameter in model.parameters():
            parameter.normal_(0, 0.3)
        model.half().save_pretrained(scratch / config.model_type, max_shard_size="20KB")
        compare_model(
            scratch / config.model_type, [i * 7 % 211 for i in range(257)], 6, scratch
        )


def test_real(scratch: Path) -> None:
    for folder in REAL:
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        compare_model(folder, tokenizer.encode(STORY)[:128], 64, scratch)
        prompt = "日本語で書きます。今日は"
        ids = torch.tensor([tokenizer.encode(prompt)])
        new = load(folder).generate(ids, do_sample=False, max_new_tokens=13)[
            0, ids.shape[1] :
        ]
        wanted = tokenizer.decode(new, skip_special_tokens=True) + "\n"
        check(
            generate(folder, "--prompt", prompt, "-n", 13) == wanted,
            f"{folder.name}: the text is the same",
        )


def test_perplexity(_: Path) -> None:
    for folder in REAL:
        ids = torch.tensor(
            [transformers.AutoTokenizer.from_pretrained(folder).encode(STORY)]
        )
        theirs = math.exp(load(folder)(ids, labels=ids).loss)
        for weights, allowed in {
            "f32": 0.001,
            "f16": 0.005,
            "bf16": 0.03,
            "q8": 0.03,
            "q4": 0.35,
        }.items():
            ours = float(
                generate(
                    folder, "--perplexity", "--prompt", STORY, "--weights", weights
                )
            )
            name = f"{folder.name}: the perplexity in {weights} is {ours:.2f}, against {theirs:.2f}"
            check(abs(ours / theirs - 1) < allowed, name)


def main() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    for name in sys.argv[3:] or ["tokenizers", "settings", "real", "perplexity"]:
        with tempfile.TemporaryDirectory() as scratch:
            globals()[f"test_{name}"](Path(scratch))
    print(f"1..{len(results)}")
    sys.exit(not all(results))


main()
