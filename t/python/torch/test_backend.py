"""torch.compile and the exporter, against eager PyTorch."""

import copy
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import optrace as ot
import optrace.torch
import pytest
import torch
from torch import nn


@pytest.fixture(autouse=True)
def starts_afresh() -> None:
    torch.manual_seed(0)
    torch.compiler.reset()


def compiled(model: Any, **options: Any) -> Any:
    return torch.compile(model, backend="optrace", **options)


def assert_close(got: Any, wanted: Any) -> None:
    torch.testing.assert_close(got, wanted, rtol=1e-4, atol=1e-5)


class Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed, self.norm = nn.Embedding(11, 8), nn.LayerNorm(8)
        self.mix, self.head = nn.Linear(8, 24), nn.Linear(8, 11)

    def forward(self, tokens: torch.Tensor) -> Any:
        x = self.embed(tokens)
        q, k, v = self.mix(self.norm(x)).unflatten(-1, (3, 2, 4)).permute(2, 0, 3, 1, 4)
        seen = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return self.head(nn.functional.gelu(x + seen.transpose(1, 2).flatten(2)))


def classifier() -> nn.Module:
    layers = [
        nn.Conv2d(3, 4, 3, padding=1),
        nn.BatchNorm2d(4),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.ConvTranspose2d(4, 4, 2, 2),
    ]
    model = nn.Sequential(
        *layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 5)
    )
    model(torch.randn(4, 3, 8, 8))
    return model.eval()


def test_inference_with_dynamic_shapes(caplog: pytest.LogCaptureFixture) -> None:
    model = Decoder()
    fast = compiled(model, dynamic=True)
    launches = ot.counter("kernel_launches")
    with torch.no_grad(), torch._dynamo.config.patch(error_on_recompile=True):
        for shape in ((3, 5), (6, 7)):
            tokens = torch.randint(11, shape)
            assert_close(fast(tokens), model(tokens))
    assert ot.counter("kernel_launches") > launches
    assert "PyTorch runs" not in caplog.text


def test_training_sees_the_optimizer(caplog: pytest.LogCaptureFixture) -> None:
    ours, tokens = Decoder(), torch.randint(11, (3, 5))
    theirs = copy.deepcopy(ours)
    for model, forward in ((ours, compiled(ours)), (theirs, theirs)):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
        for _ in range(3):
            optimizer.zero_grad()
            nn.functional.cross_entropy(forward(tokens).mT, tokens).backward()
            optimizer.step()
    assert_close(ours.state_dict(), theirs.state_dict())
    assert "PyTorch runs" not in caplog.text


@pytest.mark.parametrize("dynamic", [False, True])
def test_training_on_images(dynamic: bool, caplog: pytest.LogCaptureFixture) -> None:
    ours = nn.Sequential(
        *(nn.Conv2d(3, 4, 3, 2, 1), nn.BatchNorm2d(4), nn.ReLU()),
        *(nn.MaxPool2d(3, 2, 1), nn.ConvTranspose2d(4, 4, 3, 2, groups=2)),
        *(nn.AvgPool2d(2), nn.AdaptiveAvgPool2d(3), nn.Flatten(), nn.Linear(36, 5)),
    )
    theirs, fast = copy.deepcopy(ours), compiled(ours, dynamic=dynamic)
    shapes = [(6, 3, 17, 21), (7, 3, 26, 18) if dynamic else (6, 3, 17, 21)]
    batches = [torch.randn(shape) for shape in shapes]
    for model, forward in ((ours, fast), (theirs, theirs)):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
        for images in batches:
            optimizer.zero_grad()
            labels = torch.arange(len(images)) % 5
            with torch._dynamo.config.patch(error_on_recompile=True):
                nn.functional.cross_entropy(forward(images), labels).backward()
            optimizer.step()
    assert_close(ours.state_dict(), theirs.state_dict())
    assert "PyTorch runs" not in caplog.text


def test_random_numbers_follow_the_seed(caplog: pytest.LogCaptureFixture) -> None:
    @compiled
    def draw(x: torch.Tensor) -> Any:
        dropped, count = nn.functional.dropout(x, 0.25), len(x)
        return dropped, torch.rand(count), torch.randn(count), torch.randperm(count)

    x = torch.ones(10000, requires_grad=True)
    torch.manual_seed(1)
    first, second = draw(x), draw(x)
    torch.manual_seed(1)
    assert_close(draw(x), first)
    assert not any(map(torch.equal, first, second))

    dropped, uniform, normal, order = first
    assert_close(torch.autograd.grad(dropped.sum(), x)[0], dropped)
    assert dropped.unique().tolist() == pytest.approx([0, 4 / 3])
    moments = [dropped.mean(), uniform[dropped == 0].mean(), uniform.var()]
    moments += [normal.mean(), normal.var()]
    assert [x.item() for x in moments] == pytest.approx(
        [1, 0.5, 1 / 12, 0, 1], abs=0.05
    )
    assert order.sort().values.tolist() == list(range(10000))
    assert "PyTorch runs" not in caplog.text


def test_autocast_to_bfloat16(caplog: pytest.LogCaptureFixture) -> None:
    model, tokens = Decoder(), torch.randint(11, (3, 5))
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
        got, wanted = compiled(model)(tokens), model(tokens)
    torch.testing.assert_close(got, wanted, rtol=0.02, atol=0.02)
    assert "PyTorch runs" not in caplog.text


def test_what_we_lack_runs_in_pytorch(caplog: pytest.LogCaptureFixture) -> None:
    def f(x: torch.Tensor) -> torch.Tensor:
        return torch.lgamma(x.exp().T).T.to(torch.complex64).abs() + x

    x = torch.randn(3, 4)
    assert_close(compiled(f)(x), f(x))
    assert "PyTorch runs aten.lgamma.default: it has no lowering" in caplog.text
    assert "torch.complex64" in caplog.text


def test_views_and_writes_keep_their_meaning() -> None:
    def f(x: torch.Tensor, left: torch.Tensor, right: torch.Tensor) -> Any:
        x.add_(1)
        y = left * right
        return x[1], y, y[1:]

    x, line = torch.zeros(3, 4), torch.arange(8.0)
    row, y, rest = compiled(f)(x, line[:6], line[2:])
    assert_close(y, line[:6] * line[2:])
    row += 1
    rest.zero_()
    assert x.sum(1).tolist() == [4, 8, 4]
    assert not y.any()


def test_an_input_that_is_negated_by_a_flag() -> None:
    x = torch.tensor([1j, 2j]).conj().imag
    assert compiled(lambda x: x + 1)(x).tolist() == [0, -1]


def test_weights_at_any_byte_are_moved_once() -> None:
    model, x = nn.Linear(4, 4), torch.randn(3, 4)
    odd = torch.frombuffer(bytearray(67), dtype=torch.float32, offset=3)
    model.weight = nn.Parameter(odd.view(4, 4))
    fast = compiled(model)
    with torch.no_grad():
        for _ in range(2):
            odd += torch.arange(16)
            assert_close(fast(x), x @ odd.view(4, 4).clone().T + model.bias)
    assert model.weight.data_ptr() % 4 == 0
    assert odd.tolist() == list(range(0, 32, 2))


def test_a_bad_index_is_an_error() -> None:
    with torch.no_grad(), pytest.raises(IndexError):
        compiled(nn.Embedding(3, 2))(torch.tensor([1, 3]))


def test_dlpack_both_ways() -> None:
    theirs = torch.arange(6.0).bfloat16()
    assert_close(torch.from_dlpack(ot.asarray(theirs) * 2), theirs * 2)


@pytest.mark.parametrize("kind", ["images", "tokens"])
def test_an_export_runs_at_any_batch_size(kind: str, tmp_path: Path) -> None:
    model = classifier() if kind == "images" else Decoder()
    x = torch.randn(3, 3, 8, 8) if kind == "images" else torch.randint(11, (3, 5))
    optrace.torch.export(model, (x[:1],), tmp_path / "m")
    wanted = model(x).detach().numpy()
    loaded = ot.load_function(tmp_path / "m.optrace", tmp_path / "m.safetensors")
    assert_close(loaded(x).numpy(), wanted)
    assert_close(loaded(x[:1]).numpy(), wanted[:1])

    name = "tokens" if kind == "tokens" else "input_"
    np.save(tmp_path / "x.npy", x.numpy())
    command = [str(Path(ot.__file__).parent / "bin" / "optrace"), "run", "m.optrace"]
    command += [
        "--in",
        "m.safetensors",
        "--in",
        f"{name}=x.npy",
        "--out",
        "result=y.npy",
    ]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert_close(np.load(tmp_path / "y.npy"), wanted)


def test_an_export_holds_only_where_it_was_traced(tmp_path: Path) -> None:
    class Branching(nn.Module):
        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return x + 1 if x.shape[0] > 4 else x

    optrace.torch.export(Branching(), torch.zeros(6), tmp_path / "m")
    loaded = ot.load_function(tmp_path / "m.optrace")
    assert loaded(torch.zeros(5)).tolist() == [1] * 5
    with pytest.raises(ot.Error):
        loaded(torch.zeros(4))


class Pair(nn.Module):
    def __init__(self, function: Any) -> None:
        super().__init__()
        self.function = function

    def forward(self, a: torch.Tensor, b: torch.Tensor) -> Any:
        return self.function(a, b)


def test_an_export_checks_each_condition_on_a_size(tmp_path: Path) -> None:
    model = Pair(lambda a, b: b + 1 if a.size(0) % 2 == 0 and a.size(0) != 6 else b)
    optrace.torch.export(model, (torch.zeros(4), torch.zeros(4)), tmp_path / "m")
    loaded = ot.load_function(tmp_path / "m.optrace")
    for size in (2, 8):
        assert loaded(*torch.zeros(2, size)).tolist() == [1] * size
    for size in (5, 6):
        with pytest.raises(ot.Error):
            loaded(*torch.zeros(2, size)).tolist()


@pytest.mark.parametrize("size", [1, 3])
def test_an_export_computes_what_its_example_does(size: int, tmp_path: Path) -> None:
    model, x = Pair(lambda a, b: a + b if a.size(0) == 1 else a - b), torch.ones(size)
    optrace.torch.export(model, (x, x), tmp_path / "m")
    loaded = ot.load_function(tmp_path / "m.optrace")
    assert loaded(x, 3 * x).tolist() == model(x, 3 * x).tolist()


def test_an_export_slices_up_to_a_computed_size(tmp_path: Path) -> None:
    model, x = Pair(lambda a, b: a.diff(prepend=b)), torch.arange(5.0)
    optrace.torch.export(model, (x[:3], x[:1]), tmp_path / "m")
    assert ot.load_function(tmp_path / "m.optrace")(x, x[:1]).tolist() == [
        0,
        1,
        1,
        1,
        1,
    ]


def test_a_failed_export_writes_nothing(tmp_path: Path) -> None:
    class Gamma(nn.Module):
        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return x.lgamma()

    for model, reason in ((Gamma(), "aten.lgamma"), (nn.Dropout(), "random numbers")):
        with pytest.raises(ot.ArgumentError, match=reason):
            optrace.torch.export(model, torch.zeros(2, 4), tmp_path / "m")
    with pytest.raises(ot.ArgumentError, match="eval"):
        optrace.torch.export(
            classifier().train(), torch.zeros(2, 3, 8, 8), tmp_path / "m"
        )
    assert not list(tmp_path.iterdir())
