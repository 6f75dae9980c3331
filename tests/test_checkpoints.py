"""Checkpoints as researchers save them. Each head is a ring at frequency 5."""

import argparse
import collections
import dataclasses
import json
import os
import shutil
import subprocess
from functools import partial

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn.utils import parametrizations, prune

import bnclib
from bnclib import theory
from bnclib.files import PAPER_DATA
from bnclib.measuring.readers.matrices import MatrixFile
from tests.helpers import cli

HEAD = torch.tensor(
    theory.ring(23, 5) @ np.random.default_rng(0).standard_normal((2, 16)),
    dtype=torch.float32,
)
STATE = {"head.weight": HEAD, "embed.weight": torch.eye(24, 16)}


@dataclasses.dataclass
class Config:
    width: int


class AttributeDict(dict):
    pass


class Call:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


def whole_model():
    model = torch.nn.Sequential(
        collections.OrderedDict(
            body=torch.nn.Linear(4, 16), head=torch.nn.Linear(16, 23)
        )
    )
    model.head.weight.data = HEAD
    return model


@pytest.fixture
def run(capsys):
    def measure(*arguments):
        """The report, or the error."""
        status = cli("measure", *arguments, "--json")
        out, error = capsys.readouterr()
        assert status == 0 or (status == 2 and error.count("\n") == 1)
        return error or json.loads(out)

    return measure


def is_the_head(report):
    assert isinstance(report, dict), report
    return (report["K"], report["frequency"], report["shape"]) == (23, 5, "ring")


CHECKPOINTS = {
    "config_beside_model.pth": {"model": STATE, "config": Config(16)},
    "numpy_scalar.pt": {
        "model": STATE,
        "loss": np.mean([0.1, 0.2]),
        "curve": np.ones(3),
    },
    "lightning.ckpt": {
        "state_dict": STATE,
        "hyper_parameters": AttributeDict(
            args=argparse.Namespace(lr=0.1), folder=PAPER_DATA
        ),
        "history": collections.defaultdict(list, loss=[1.0]),
    },
    "containers.pt": {
        "model": AttributeDict(STATE),
        "recent": collections.deque([1, 2]),
        "seen": {1},
    },
    "checkpoint.pth.tar": {"state_dict": STATE},
    "whole_model.pt": whole_model(),
    "deep.pt": {f"blocks.{i}.weight": torch.eye(16) for i in range(32)} | STATE,
}


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_the_tensors_are_read_whatever_stands_beside_them(name, tmp_path, run):
    torch.save(CHECKPOINTS[name], tmp_path / name)
    assert is_the_head(run(tmp_path / name, "--key", "head.weight"))
    assert "head.weight (23×16)" in run(tmp_path / name).split("--key")[1][:70]
    assert "Inert" not in str(torch.serialization.get_safe_globals())


def test_a_file_without_a_known_suffix_is_text(tmp_path, run):
    np.savetxt(tmp_path / "text", HEAD)
    torch.save(HEAD, tmp_path / "epoch-3.loss0.25")
    assert is_the_head(run(tmp_path / "text"))
    assert "suffix of its format" in run(tmp_path / "epoch-3.loss0.25")


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize(
    "change",
    [
        lambda layer: prune.l1_unstructured(layer, "weight", 0.5),
        lambda layer: prune.l1_unstructured(layer, "bias", 0.5),
        nn.utils.spectral_norm,
        parametrizations.spectral_norm,
        *(
            partial(normalise, dim=dim)
            for normalise in (nn.utils.weight_norm, parametrizations.weight_norm)
            for dim in (0, 1, None)
        ),
    ],
)
def test_a_weight_in_parts_is_the_one_that_its_layer_uses(change, tmp_path):
    torch.manual_seed(0)
    model = nn.ModuleDict({"head": change(nn.Linear(16, 23))}).eval()
    for parameter in model.parameters():
        parameter.data.uniform_(1, 2)
    torch.save(model.state_dict(), tmp_path / "w.pt")
    source = MatrixFile(tmp_path / "w.pt")
    logits = source.matrix().T + source.bias()
    torch.testing.assert_close(logits, model["head"](torch.eye(16)))


def test_a_weight_that_cannot_be_rebuilt_is_refused(tmp_path, run):
    orthogonal = nn.ModuleDict({"head": parametrizations.orthogonal(nn.Linear(16, 23))})
    adapter = {"head.lora_A": torch.ones(2, 16), "head.lora_B": torch.ones(23, 2)}
    for key, state in (
        ("original", orthogonal.state_dict()),
        ("head.weight", STATE | adapter),
        ("head.weight", STATE | {"head.weight_scale": torch.rand(23)}),
    ):
        torch.save(state, tmp_path / "w.pt")
        assert "computes its weight" in run(tmp_path / "w.pt", "--key", key)
    assert run(tmp_path / "w.pt", "--key", "embed.weight")["K"] == 24


@pytest.mark.parametrize(
    ("suffix", "save"), [("safetensors", save_file), ("bin", torch.save)]
)
def test_a_sharded_model_by_its_folder_or_its_index(suffix, save, tmp_path, run):
    shards = {
        key: f"model-{number}-of-2.{suffix}" for number, key in enumerate(STATE, 1)
    }
    for key, name in shards.items():
        save({key: STATE[key]}, tmp_path / name)
    index = tmp_path / f"model.{suffix}.index.json"
    index.write_text(json.dumps({"weight_map": shards}))
    assert all(
        is_the_head(run(path, "--key", "head.weight")) for path in (tmp_path, index)
    )
    (tmp_path / shards["head.weight"]).unlink()
    assert f"model-1-of-2.{suffix}: no such file" in run(
        tmp_path, "--key", "head.weight"
    )


@pytest.mark.parametrize(
    "options", [{}, {"_use_new_zipfile_serialization": False}, {"pickle_protocol": 4}]
)
def test_a_checkpoint_that_tries_to_run_code_cannot(options, tmp_path, run):
    ran = tmp_path / "ran"
    calls = [
        Call(open, str(ran), "w"),
        Call(exec, f"open({str(ran)!r}, 'w')"),
        Call(os.mkdir, str(ran)),
        Call(subprocess.call, ["touch", str(ran)]),
        Call(torch.save, 1, str(ran)),
    ]
    for call in calls:
        torch.save({"w": HEAD, "trap": call}, tmp_path / "w.pt", **options)
        result = run(tmp_path / "w.pt")
        assert not ran.exists()
        assert "run code" in result if isinstance(result, str) else is_the_head(result)
        # The trap does work, on a reader that lets it.
        torch.load(tmp_path / "w.pt", weights_only=False)
        ran.rmdir() if ran.is_dir() else ran.unlink()


@pytest.mark.filterwarnings("ignore")
def test_what_cannot_be_read_gets_its_true_cause(tmp_path, run):
    for name in ("w.pt", "w.safetensors", "w.npy", "w.csv", "w"):
        (tmp_path / name).write_text(
            "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1000\n"
        )
        assert "git lfs pull" in run(tmp_path / name)
    path = tmp_path / "w.pt"
    torch.save(STATE, path, pickle_protocol=4)
    assert "pickle protocol 4" in run(path)
    torch.jit.script(torch.nn.Linear(16, 23)).save(str(path))
    assert "TorchScript" in run(path)
    torch.save(HEAD.to("meta"), path)
    assert "meta device" in run(path)
    torch.save(HEAD * (1 + 1j), path)
    assert "real numbers" in run(path)
    torch.save(torch.quantize_per_tensor(HEAD, 0.05, 0, torch.qint8), path)
    assert is_the_head(run(path))


def test_rows_are_picked_in_the_order_given_and_the_limit_is_on_those(tmp_path, run):
    vocabulary = torch.full((50_257, 16), torch.nan)
    tokens = np.random.default_rng(0).permutation(50_000)[:23]
    vocabulary[tokens] = HEAD
    save_file({"wte.weight": vocabulary.bfloat16()}, tmp_path / "model.safetensors")
    torch.save(vocabulary.T.contiguous(), tmp_path / "W_U.pt")
    np.save(tmp_path / "w.npy", vocabulary)
    listed = ",".join(map(str, tokens))
    assert is_the_head(run(tmp_path, "--key", "wte.weight", "--rows", listed))
    assert is_the_head(run(tmp_path / "w.npy", "--rows", str(tokens.tolist())))
    assert is_the_head(run(tmp_path / "W_U.pt", "--columns", listed))
    assert "--rows" in run(tmp_path)
    assert "limit" in run(tmp_path, "--rows", "0:6000")


@pytest.mark.parametrize("rows", ["3:26", "3:-2", "3:10,10,11:26", "25:2:-1"])
def test_special_tokens_first_and_last(rows, tmp_path, run):
    torch.save(
        torch.cat([torch.ones(3, 16), HEAD, torch.ones(2, 16)]), tmp_path / "w.pt"
    )
    assert is_the_head(run(tmp_path / "w.pt", "--rows", rows))


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("0:24", "there are 23"),
        ("23", "there are 23"),
        ("0-9", "such as 0:97"),
        ("", "such as 0:97"),
        ("1,2,1", "twice"),
        ("5:5", "nothing"),
    ],
)
def test_bad_rows(rows, cause, tmp_path, run):
    torch.save(HEAD, tmp_path / "w.pt")
    assert cause in run(tmp_path / "w.pt", "--rows", rows)


def test_a_runs_own_weights_take_their_classes_from_its_record(tmp_path, run):
    folder = PAPER_DATA / "fig1/mlp/K97/seed_1"
    for key in ("W_U", "W_x"):
        report = run(folder / "weights.safetensors", "--key", key)
        assert (report["K"], report["frequency"], report["shape"]) == (97, 10, "ring")
    shutil.copy(folder / "weights.safetensors", tmp_path)
    (tmp_path / "run.json").write_text('{"of": "another program"}')
    assert run(tmp_path, "--key", "W_U")["K"] == 128


def test_the_order_that_a_multiplication_run_suggests_shows_its_ring(
    tmp_path, run, capsys
):
    bnclib.train(
        "smoke",
        tmp_path,
        task="multiplication",
        moduli=11,
        architectures="mlp",
        epochs=1,
        formal=False,
    )
    capsys.readouterr()
    (path,) = tmp_path.rglob("weights.safetensors")
    W_U = torch.zeros(16, 10)
    # 2 generates the residues 1 to 10, which are the classes 0 to 9.
    for exponent in range(10):
        W_U[:2, 2**exponent % 11 - 1] = torch.tensor(theory.ring(10)[exponent])
    save_file({"W_U": W_U}, path)
    report = run(path)
    (advice,) = [note for note in report["notes"] if "a ring may be" in note]
    assert report["shape"] != "ring"
    assert run(path, *advice.split()[-2:])["shape"] == "ring"


def test_an_embedding_with_other_tokens_than_its_head(tmp_path, run):
    torch.save(
        {"head": HEAD, "embed": torch.cat([torch.ones(3, 16), HEAD])}, tmp_path / "w.pt"
    )
    both = [tmp_path / "w.pt", "--key", "head", "--embedding-key", "embed"]
    assert "--embedding-rows" in run(*both)
    assert run(*both, "--embedding-rows", "3:")["token_alignment"] == pytest.approx(1)


def test_features_and_labels_share_a_file_under_any_names(tmp_path, run):
    path = tmp_path / "digits.npz"
    np.savez(path, X=HEAD, y=np.arange(23))
    assert is_the_head(run("--features", path, "--labels", path))
    np.savez(path, X=HEAD, y=np.arange(23), predicted=np.arange(23))
    assert 'with the labels "labels"' in run("--features", path, "--labels", path)


def test_the_bias_beside_a_head_counts_for_nc4(tmp_path, run):
    # So that class 0 always wins.
    bias = torch.zeros(25).index_fill(0, torch.tensor(2), 100)
    torch.save(
        {"head.weight": torch.cat([torch.ones(2, 16), HEAD]), "head.bias": bias},
        tmp_path / "w.pt",
    )
    torch.save({"features": HEAD, "labels": torch.arange(23)}, tmp_path / "h.pt")
    np.savetxt(tmp_path / "b.csv", bias[2:])
    np.save(tmp_path / "w.npy", HEAD)
    examples = ["--features", tmp_path / "h.pt", "--labels", tmp_path / "h.pt"]
    assert run(tmp_path / "w.pt", "--rows", "2:", *examples)["nc4"] == 1 / 23
    assert (
        run(tmp_path / "w.npy", "--bias", tmp_path / "b.csv", *examples)["nc4"]
        == 1 / 23
    )
    assert is_the_head(alone := run(*examples))
    assert alone["nearest_mean_accuracy"] == 1
