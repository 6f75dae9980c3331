"""Matrices, features and labels as people save them."""

import json
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch

from bnclib import InputError
from bnclib.measuring.readers.matrices import MatrixFile, read_examples
from tests.helpers import cli

W = np.random.default_rng(0).standard_normal((7, 4)).round(3)
FRAME = pd.DataFrame(W)
NAMED = FRAME.set_axis(list("abcd"), axis=1)
PLAIN = FRAME.to_csv(index=False, header=False)
WORDS = ["the", '"', ",", "#", '"', '"so', "total2"]
VECTORS = "".join(
    f"{word} {' '.join(map(str, row))}\n" for word, row in zip(WORDS, W, strict=True)
)
TEXTS = {
    "plain": PLAIN,
    "numbered header": FRAME.to_csv(index=False),
    "pandas": FRAME.to_csv(),
    "index alone": FRAME.to_csv(header=False),
    "index from 1": FRAME.set_axis(range(1, 8)).to_csv(header=False),
    "index as floats": FRAME.set_axis(np.arange(7.0)).to_csv(header=False),
    "named": NAMED.rename_axis("token").to_csv(),
    "saved twice": NAMED.reset_index(names="Unnamed: 0").to_csv(),
    "shuffled": NAMED.iloc[[3, 1, 0, 6, 5, 2, 4]].to_csv(),
    "labels": FRAME.set_axis(["<b>", "=1", "$x$", "a,b", "#e", "f", "g"]).to_csv(
        header=False
    ),
    "index last": NAMED.assign(token=range(7)).to_csv(index=False),
    "unnamed index last": FRAME.assign(n=range(7)).to_csv(index=False, header=False),
    "labels last": NAMED.assign(word="cat").to_csv(index=False),
    "ends in =": NAMED.set_axis([*range(6), "="]).to_csv(),
    "spreadsheet's blank row": NAMED.to_csv().replace("\n3,", "\n,,,,\n3,"),
    "numbered names, shuffled": NAMED.rename(index="class_{}".format)[::-1].to_csv(),
    "numbered columns, shuffled": FRAME[[2, 0, 3, 1]].to_csv(index=False),
    "shuffled, with =": NAMED.set_axis([*range(6), "="])
    .iloc[[1, 0, 6, 5, 4, 3, 2]]
    .to_csv(),
    "shuffled from 1, with =": NAMED.set_axis([*range(1, 7), "="])[::-1].to_csv(),
    "shuffled, with exponents": FRAME.set_axis(np.arange(7.0))[::-1].to_csv(
        header=False, float_format="%e"
    ),
    "word vectors": VECTORS,
    "word vectors, tabs": VECTORS.replace(" ", "\t"),
    ".vec": "7 4\n" + VECTORS,
    "tabs": NAMED.to_csv(sep="\t"),
    "spaces": "# a comment\n" + FRAME.to_string(index=False, header=False),
    "R": NAMED.to_csv(index_label=False),
    "decimal commas": NAMED.to_csv(sep=";", decimal=","),
    "quoted commas": NAMED.to_csv(decimal=","),
    "title": "Weights, final\n\n" + NAMED.to_csv(index=False),
    "padded title": "Weights,,,\n,,,\n" + PLAIN,
    "blank rows": PLAIN.replace("\n", "\n\n"),
    "trailing commas": PLAIN.replace("\n", ",\n"),
    "Windows": "\ufeffsep=,\r\n" + PLAIN.replace("\n", "\r\n").replace("-", "−"),
}


@pytest.mark.parametrize("name", TEXTS)
def test_text_gives_the_clean_files_numbers(name, tmp_path):
    (tmp_path / "w.csv").write_bytes(TEXTS[name].encode())
    assert MatrixFile(tmp_path / "w.csv").matrix().tolist() == W.tolist()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no table"),
        ("a,b\n", "no numbers"),
        ("a,0.1,0.2\nb,0.3,0.1\nc,0.5,0.6\nTotal,0.9,0.9\n", '"Total", looks like'),
        ("a,0.1,0.2\nb,0.3,0.1\nc,0.5,0.6\nmean,0.3,0.3\n", '"mean", looks like'),
        ("0,0.1,0.2\n1,0.3,0.1\n2,0.5,0.6\nTotal,0.9,0.9\n", 'column 1 is "Total"'),
        ("x,y,Sum\n0.1,0.2,0.3\n0.3,0.1,0.4\n0.5,0.6,1.1\n", '"Sum", looks like'),
        ("0.1,0.2\n0.3,\n0.5,0.6\n", "line 2, column 2 is empty"),
        ("0.1,nan\n0.3,0.4\n0.5,0.6\n", "line 1, column 2 is empty, NaN"),
        ("0.1,oops\n0.3,0.4\n0.5,0.6\n", 'line 1, column 2 is "oops"'),
        ("0.1,0.2\n,\n0.3,0.4\n0.5,0.6\n", "line 2 has only empty cells"),
        ("0.1,0.2\n#N/A,#N/A\n0.3,0.4\n0.5,0.6\n", "line 2, column 1 is empty"),
        ("1,#DIV/0!\n1,2\n1,4\n5,6\n", 'line 1, column 2 is "#DIV/0!"'),
        ("3,5,8\n0.1,0.2,0.3\n0.3,0.4,0.1\n0.5,0.6,0.7\n", "--header or --no-header"),
        ("0.1,0.2\n0.3\n0.5,0.6\n", "line 2 has 1 cells"),
        ("0,1;0.2\n0,3;0,4\n0,5;0,6\n", "one decimal mark"),
        ("0,1,2\n5,1,1\n5,2,2\n", "--header or --no-header"),
        ("0,7,2\n1,1,1\n2,2,5\n", "--index or --no-index"),
        ("10,0.5\n20,0.1\n35,0.2\n", "--index or --no-index"),
        ("0.5,0.25\n0.5,0.25\n0.5,0.25\n", "all rows are equal"),
        ("0.1,0.2\n0.3,0.4\n", "at least 3"),
    ],
)
def test_bad_or_ambiguous_text_is_refused(text, message, tmp_path, capsys):
    (tmp_path / "w.csv").write_text(text)
    assert cli("measure", tmp_path / "w.csv") == 2
    error = capsys.readouterr().err
    assert message in error
    assert "w.csv" in error


@pytest.mark.parametrize(
    "save",
    [
        lambda y: y.to_csv(),
        lambda y: y.to_csv(index=False),
        lambda y: y.to_csv(index=False, header=False),
        lambda y: y.to_frame("label").assign(index=y.index).to_csv(index=False),
    ],
)
def test_features_and_labels_stay_paired(save, tmp_path):
    order = [3, 1, 0, 6, 5, 2, 4]
    FRAME.iloc[order].to_csv(tmp_path / "h.csv")
    (tmp_path / "y.csv").write_text(save(pd.Series([0, 1, 2, 0, 1, 2, 0]).iloc[order]))
    features, labels = read_examples(tmp_path / "h.csv", tmp_path / "y.csv")
    assert features.tolist() == W[order].tolist()
    assert labels.ravel().tolist() == [row % 3 for row in order]


def test_options_settle_an_ambiguity(tmp_path):
    (tmp_path / "w.csv").write_text("0,7,2\n1,1,1\n2,2,5\n")
    assert [
        MatrixFile(tmp_path / "w.csv").matrix(index=index).shape
        for index in (True, False)
    ] == [(3, 2), (3, 3)]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_stored_tensors(dtype, tmp_path, capsys):
    tensor = torch.tensor(W, dtype=dtype)
    state = {
        "head.weight": tensor,
        "embed.weight": torch.eye(7),
        "head.bias": torch.zeros(7),
    }
    safetensors.torch.save_file(state, tmp_path / "a.safetensors")
    torch.save(state, tmp_path / "b.pt", _use_new_zipfile_serialization=False)
    torch.save({"model": state, "epoch": 3}, tmp_path / "c.pt")
    torch.save({"state_dict": state}, tmp_path / "d.ckpt")
    np.savez_compressed(
        tmp_path / "e.npz",
        **{name: value.float().numpy() for name, value in state.items()},
    )
    for path in sorted(tmp_path.iterdir()):
        assert MatrixFile(path).matrix("head.weight").tolist() == tensor.tolist()
        with pytest.raises(InputError, match=r"--key.*head.weight \(7×4\)"):
            MatrixFile(path).matrix()
        assert cli("measure", path, "--key", "head.weight", "--json") == 0
        assert json.loads(capsys.readouterr().out)["K"] == 7
        path.write_bytes(path.read_bytes()[:-40])
        with pytest.raises(InputError, match="damaged"):
            MatrixFile(path).matrix("head.weight")


class Trap:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return open, (self.path, "w")


@pytest.mark.parametrize("name", ["w.pt", "w.pkl", "w.npy", "w.npz"])
def test_a_pickle_is_never_run(name, tmp_path):
    path, trap = tmp_path / name, Trap(tmp_path / "ran")
    save = {
        ".pt": lambda: torch.save({"w": trap}, path),
        ".pkl": lambda: path.write_bytes(pickle.dumps(trap)),
        ".npy": lambda: np.save(path, np.array([trap])),
        ".npz": lambda: np.savez(path, w=np.array([trap])),
    }
    save[path.suffix]()
    with pytest.raises(InputError, match="run code"):
        MatrixFile(path).matrix()
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["label", "digit"])
def test_named_labels_under_a_shuffled_index(name, tmp_path):
    pd.Series([2, 0, 1, 0], index=[405, 1190, 3, 77], name=name).to_csv(
        tmp_path / "y.csv"
    )
    FRAME[:4].to_csv(tmp_path / "h.csv")
    _, labels = read_examples(tmp_path / "h.csv", tmp_path / "y.csv")
    assert labels.ravel().tolist() == [2, 0, 1, 0]


LABELS = [0, 1, 2, 0, 1, 2, 0]


@pytest.mark.parametrize("name", ["label", "labels", "Target", "y", "class"])
@pytest.mark.parametrize("index", [True, False])
def test_the_label_in_a_table_of_features_is_no_feature(name, index, tmp_path):
    path = tmp_path / "both.csv"
    NAMED.assign(**{name: LABELS}).to_csv(path, index=index)
    features, labels = read_examples(path, path)
    assert (features.tolist(), labels.ravel().tolist()) == (W.tolist(), LABELS)


def test_nor_is_it_where_the_labels_have_their_own_file(tmp_path):
    NAMED.assign(digit=LABELS).to_csv(tmp_path / "h.csv", index=False)
    np.save(tmp_path / "y.npy", LABELS)
    features, _ = read_examples(tmp_path / "h.csv", tmp_path / "y.npy")
    assert features.tolist() == W.tolist()


@pytest.mark.parametrize(
    ("heading", "ids"),
    [
        ("id", range(7)),
        ("image_id", [90, 14, 33, 7, 81, 62, 5]),
        ("file", [f"{letter}.png" for letter in "abcdefg"]),
        (None, range(7)),
    ],
)
def test_examples_whose_ids_disagree_are_never_paired(heading, ids, tmp_path):
    index = pd.Index(ids, name=heading)
    labels = pd.Series(LABELS, index, name="label")
    paths = tmp_path / "h.csv", tmp_path / "y.csv"
    NAMED.set_axis(index).to_csv(paths[0])
    labels.to_csv(paths[1])
    assert read_examples(*paths)[0].tolist() == W.tolist()
    labels[::-1].to_csv(paths[1])
    with pytest.raises(InputError, match="same ids in the same order"):
        read_examples(*paths)


def test_a_text_file_takes_a_few_times_its_size_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("bnclib.tables.MEGABYTES", 2)  # the buffer that a read reserves
    path = tmp_path / "h.csv"
    np.savetxt(path, np.random.default_rng(0).normal(size=(1000, 128)), "%.6f", ",")
    np.save(tmp_path / "y.npy", np.arange(1000) % 3)
    tracemalloc.start()
    read_examples(path, tmp_path / "y.npy")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 5 * path.stat().st_size


def test_ids_alone_are_no_labels(tmp_path):
    NAMED.to_csv(tmp_path / "h.csv")
    pd.DataFrame({"id": range(7)}).to_csv(tmp_path / "y.csv", index=False)
    with pytest.raises(InputError, match='the heading "label"'):
        read_examples(tmp_path / "h.csv", tmp_path / "y.csv")


def test_nor_are_those_named_in_a_later_column_or_by_an_array(tmp_path):
    files = [f"{letter}.png" for letter in "abcdefg"]
    NAMED.set_axis(files).to_csv(tmp_path / "h.csv")
    pd.DataFrame({"label": LABELS, "file": files})[::-1].to_csv(
        tmp_path / "y.csv", index=False
    )
    np.savez(tmp_path / "h.npz", features=W, ids=np.arange(7))
    np.savez(tmp_path / "y.npz", labels=LABELS, ids=np.arange(7)[::-1])
    for kind in ("csv", "npz"):
        with pytest.raises(InputError, match="same ids in the same order"):
            read_examples(tmp_path / f"h.{kind}", tmp_path / f"y.{kind}")


def test_a_column_of_predictions_is_no_feature(tmp_path):
    path = tmp_path / "h.csv"
    NAMED.assign(pred=[0, 0, 0, 1, 1, 1, 1], label=LABELS).to_csv(path, index=False)
    with pytest.raises(InputError, match='"pred" holds whole numbers'):
        read_examples(path, path)
