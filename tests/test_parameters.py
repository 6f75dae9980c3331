"""What people type and save as parameters."""

import os

import pytest

from bnclib import InputError
from bnclib.experiments import parameters
from bnclib.experiments.grid import expand_book
from bnclib.experiments.paper import paper_grid
from bnclib.experiments.protocols import PROTOCOLS
from bnclib.training.request import runs_of
from tests.helpers import ROOT, bnc, cli

CLEAN = "# λ is Greek\nprotocol: fig_s1\nlambdas: [0.5, 1]\n"


def read(tmp_path, content):
    (tmp_path / "p.yaml").write_bytes(
        content.encode() if isinstance(content, str) else content
    )
    return parameters.read(tmp_path / "p.yaml")


@pytest.mark.parametrize(
    ("key", "typed", "meant"),
    [
        ("lr", "1e-3", 0.001),
        ("epochs", "1e4", 10_000),
        ("epochs", "10_000", 10_000),
        ("epochs", "010", 10),
        ("seeds", "3", [3]),
        ("seeds", '"[1,2]"', [1, 2]),
        ("seeds", "1,2", [1, 2]),
        ("train", '"false"', False),
        ("architectures", "MLP", ["mlp"]),
        ("architectures", '" lstm "', ["lstm"]),
        ("betas", "[0.9, 0.99]", (0.9, 0.99)),
    ],
)
def test_values_are_read_as_meant(key, typed, meant, tmp_path):
    assert (
        read(tmp_path, f"{key}: {typed}")
        == parameters.assignments([f"{key}={typed}"])
        == {key: meant}
    )


def test_a_non_breaking_space_is_a_space(tmp_path):
    assert read(tmp_path, "epochs:\u00a05".encode()) == {"epochs": 5}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_encodings_and_line_ends(encoding, tmp_path):
    assert read(tmp_path, CLEAN.replace("\n", "\r\n").encode(encoding)) == {
        "protocol": "fig_s1",
        "lambdas": [0.5, 1],
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("epcohs: 5", 'unknown key "epcohs". Did you mean "epochs"'),
        ("epochs: 5\nepochs: 6", '"epochs" is given twice'),
        ("epochs: -1", '"epochs" must be a whole number from 1'),
        ("epochs: 2.5", '"epochs" must be a whole number'),
        ("moduli: [1]", '"moduli" must be a whole number from 3 to 512'),
        ("moduli: [100000]", "from 3 to 512"),
        ("seeds: []", '"seeds" must be a list of at least one'),
        ("seeds: [1, 1]", "none repeated"),
        ("lr: .nan", '"lr" must be a number'),
        ("", "holds no parameters"),
        ("seeds: [1", "not valid YAML"),
        ("a: &a [1, 1]\nb: [*a, *a]", "aliases"),
        pytest.param("#" * 10**6 + "\nepochs: 1", "limit of 1 MB", id="large"),
        ("protocol: fig2\nepochs: 5", '"epochs" is 5.*formal=false'),
        ("protocol: fig2\nmoduli: [17]", '"moduli" is 17.*formal=false'),
        ("protocol: fig_s2\nparticipation_weight: 1", '"participation_weight"'),
        ("protocol: fig_s2\ntail_weight: 5", '"tail_weight"'),
        ("protocol: fig1\nformal: false\ntask: multiplication\nmoduli: 48", "primes"),
        ("protocol: fig1\nformal: false\ntask: additoin", 'Did you mean "addition"'),
        ("protocol: fig2\nformal: false\nlearning_rule: fa", "needs mlp"),
    ],
)
def test_bad_parameters_are_refused_by_name(content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        runs_of(read(tmp_path, content))


def test_a_subset_or_further_seeds_is_formal_and_a_list_is_swept():
    assert runs_of({"protocol": "fig2", "moduli": [79], "seeds": [42]})[
        "fig2/rnn/K79/seed_42"
    ].formal
    grid = runs_of(
        {"protocol": "fig1", "formal": False, "seeds": [1], "weight_decay": [0.5, 2.0]}
    )
    assert list(grid) == [
        "fig1/mlp/K97/seed_1/weight_decay_0.5",
        "fig1/mlp/K97/seed_1/weight_decay_2",
    ]


def test_the_parameter_files_are_the_papers_grid():
    runs = set()
    for name in ("fig1", "fig2", "dense", "fig_s1", "fig_s2", "fig_s3", "fig_s4"):
        runs |= set(runs_of(parameters.read(ROOT / f"parameters/{name}.yaml")).values())
    assert runs == {
        run for name in PROTOCOLS if name != "smoke" for run in paper_grid(name)
    }
    assert (len(runs), len(set(expand_book({}).values()) - runs)) == (402, 396)


def test_a_refusal_is_one_line_and_writes_nothing(tmp_path, capsys):
    assert cli("train --config smoke --set epcohs=5 --output", tmp_path / "runs") == 2
    assert capsys.readouterr().err.count("\n") == 1
    assert not (tmp_path / "runs").exists()


def test_cuda_without_a_gpu_is_refused(tmp_path):
    done = bnc(
        "train --config smoke --set device=cuda",
        cwd=tmp_path,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
    )
    assert done.returncode == 2
    assert "no GPU" in done.stderr
    assert not list(tmp_path.iterdir())


def test_another_folder_with_accents_under_the_c_locale(tmp_path):
    folder = tmp_path / "mes données"
    folder.mkdir()
    (folder / "p.yaml").write_text(
        "# λ\nprotocol: smoke\narchitectures: mlp\n", encoding="utf-8"
    )
    done = bnc(
        "train --config p.yaml",
        cwd=folder,
        env=os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0"},
    )
    assert done.returncode == 0
    assert "run(s) on c" in done.stderr
    assert (folder / "runs/smoke/mlp/K17/seed_1/metrics.csv").exists()
