"""A class carries a study: arguments, measures, optimisers, weights and longer runs."""

import itertools
import shutil

import numpy as np
import pytest
import torch

import bnclib
from bnclib import InputError, load_runs, metrics
from bnclib.experiments import parameters
from bnclib.runs import store
from bnclib.runs.validate import validate
from bnclib.training.jobs.plan import plan
from bnclib.training.request import requested, runs_of
from tests import habits
from tests.helpers import ROOT, cli, contents, copy_runs, train

pytestmark = pytest.mark.filterwarnings("ignore:.*weight_norm.*deprecated")


def file(name):
    return f"{ROOT}/tests/habits.py:{name}"


def own(root, name, **values):
    usual = {
        "protocol": "fig1",
        "architectures": None,
        "moduli": 7,
        "epochs": 20,
        "record_every": 5,
    }
    return train(root, **usual | {"network": file(name)} | values)


def asked(name, *pairs):
    return runs_of(
        parameters.assignments(
            ["protocol=fig1", f"network={file(name)}", "seeds=1", "moduli=7", *pairs]
        )
    )


def test_arguments_are_typed_swept_and_settings_like_any_other(tmp_path):
    own(
        tmp_path,
        "Whole",
        arguments={
            "width": ["8", "1e1"],
            "scale": "2",
            "layers": "[3, 4]",
            "activation": "tanh",
        },
    )
    runs = load_runs(tmp_path)
    assert [run.folder.name for run in runs] == ["width_8", "width_10"]
    assert list(runs.summary["width"]) == [8, 10]
    network = runs.where(width="10")[0].network(file("Whole"))
    assert (
        network.hidden.out_features,
        network.scale,
        network.layers,
        network.activation,
    ) == (10, 2, (3, 4), torch.tanh)
    assert list(runs.by("width")) == ["8", "10"]
    assert list(runs.summary["smoothing"]) == [0.1, 0.1]
    labels = bnclib.compare("norm", runs).axes[0].get_legend_handles_labels()[1]
    assert ["width=8" in labels[0], "width=10" in labels[1]] == [True, True]


def test_a_change_to_one_argument_leaves_the_files_others(tmp_path):
    (tmp_path / "a.yaml").write_text(
        f"protocol: fig1\nseeds: 1\nnetwork: {file('Plain')}\n"
        "arguments: {width: [4, 5], note: x}"
    )
    for change in ("arguments.width=6,7", "arguments={width: [6, 7]}"):
        grid, _ = requested(tmp_path / "a.yaml", parameters.assignments([change]))
        assert [dict(run.arguments) for run in grid.values()] == [
            {"note": "x", "width": n} for n in (6, 7)
        ]


@pytest.mark.parametrize(
    ("pair", "message"),
    [
        ("arguments.widht=3", 'no argument "widht". Did you mean "width"'),
        ("arguments.width=wide", "must be a finite number"),
        ("arguments.width=3,3", "none repeated"),
        ("arguments=3", "names with their values"),
        ("keep_weights=20000", "the runs end at 10,000"),
    ],
)
def test_a_bad_argument_is_refused(pair, message):
    with pytest.raises(InputError, match=message):
        asked("Whole", pair)


def test_the_loop_is_a_plain_one_with_several_optimisers_and_schedulers(tmp_path):
    (run,) = own(tmp_path, "Whole", lr=0.03, weight_decay=0.2, keep_weights=[0, 7])
    torch.manual_seed(1)
    network, losses, weights = habits.Whole(7), [], {}
    (adamw, milestones), muon, plateau = network.optimizer(0.03, 0.2)
    for epoch in range(21):
        weights[epoch] = network.classifier.weight.detach().clone()
        network.zero_grad()
        (loss := network.loss(*run.split()[0])).backward()
        losses.append(loss.item())
        for part in (adamw, muon, milestones):
            part.step()
        plateau.step(loss.item())
    assert run.kept_epochs == [0, 7, 20]
    assert run.curves["objective"] == pytest.approx(losses[::5], rel=1e-6)
    assert run.curves["norm"] == pytest.approx(
        [weights[epoch].norm().item() for epoch in range(0, 21, 5)], rel=1e-6
    )
    for epoch in run.kept_epochs:
        assert torch.equal(
            run.network(file("Whole"), epoch).classifier.weight, weights[epoch]
        )
    assert np.isnan(run.curves["sometimes"]).all()
    assert not validate(tmp_path).faults
    with pytest.raises(InputError, match=r"epochs \[0, 7, 20\], not 8"):
        run.network(file("Whole"), 8)


def test_a_rate_with_a_default_of_the_classs_keeps_it_until_it_is_set():
    assert [run.named["lr"] for run in asked("DefaultRate").values()] == [0.5]
    first, second = asked("DefaultRate", "lr=0.5,0.001").values()
    assert [first] == list(asked("DefaultRate").values())
    assert second.named["lr"] == 0.001
    assert first != second


@pytest.mark.parametrize(
    "name",
    ["Whole", "NumpyRate", "NeedsAClosure", "WithModes", "Compiled", "OldWeightNorm"],
)
def test_these_resume_exactly_and_are_not_warned(name, tmp_path, capsys):
    (whole,) = own(tmp_path / "whole", name)
    own(tmp_path / "broken", name, stop_after=8)
    (broken,) = own(tmp_path / "broken", name)
    assert broken.record["files"] == whole.record["files"]
    assert broken.record["resumed"] == [8]
    assert "inexact" not in broken.record
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("HalfCovered", "never trains embedding.weight, classifier"),
        ("SeedsItself", "whatever the seed"),
    ],
)
def test_a_warning_comes_before_any_work(name, words, tmp_path, capsys):
    plan(asked(name), tmp_path)
    assert words in capsys.readouterr().err
    assert not contents(tmp_path)


def test_a_measure_may_not_take_a_columns_name(tmp_path):
    with pytest.raises(InputError, match='Rename "test_accuracy"'):
        plan(asked("Clashes"), tmp_path)


def test_an_optimisers_own_weights_are_recorded_and_stored(tmp_path):
    (run,) = own(tmp_path, "WithModes", lr=0)
    torch.manual_seed(1)
    start = habits.WithModes(7).embedding.weight
    assert run.curves["mean"] == pytest.approx([start.mean().item()] * 5, abs=1e-6)
    assert torch.allclose(
        run.network(file("WithModes")).embedding.weight, start, atol=1e-6
    )


def test_a_normalised_weight_is_loaded_as_it_was_trained(tmp_path):
    (run,) = own(tmp_path, "OldWeightNorm", lr=0.1)
    rank = metrics.participation_rank(
        run.network(file("OldWeightNorm")).classifier.weight
    )
    assert rank == pytest.approx(run.last["classifier_participation_rank"], rel=1e-5)


def test_a_run_travels_with_its_text_and_its_kept_weights(tmp_path):
    own(tmp_path / "runs", "Plain", keep_weights=5)
    assert cli("import", tmp_path / "runs", "--into", tmp_path / "sent") == 0
    (run,) = load_runs(tmp_path / "sent")
    text = (run.folder / "source.txt").read_text("utf-8")
    assert text.startswith("class Plain(")
    assert text.count("class ") == 1
    (run.folder / "weights_5.safetensors").write_bytes(b"damaged")
    assert len(load_runs(tmp_path / "sent")) == 1
    assert validate(tmp_path / "sent").faults


KINDS = {
    "own": {"network": file("Whole"), "architectures": None},
    "fast": {"hidden_dim": 8},
    "plain": {"plain": True},
}


def longer(root, epochs, kind="fast", **more):
    values = (
        {"protocol": "fig1", "moduli": 7, "record_every": 4, "epochs": epochs}
        | KINDS[kind]
        | more
    )
    return train(root, **values)[0]


def results(run):
    return {name: run.record["files"][name] for name in store.FILES}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("first", [8, 10])
def test_an_extended_run_equals_one_that_was_asked_for_at_that_length(
    kind, first, tmp_path
):
    whole, short = (
        longer(tmp_path / "whole", 21, kind),
        longer(tmp_path / "runs", first, kind, keep_weights=3),
    )
    with pytest.raises(InputError, match="go on with --extend"):
        longer(tmp_path / "runs", 21, kind)
    assert longer(tmp_path / "runs", 21, kind, extend=True, stop_after=5) is None
    # Until the longer one has finished.
    assert load_runs(tmp_path / "runs")[0].record == short.record
    run = longer(tmp_path / "runs", 21, kind, extend=True)
    assert results(run) == results(whole)
    assert run.record["resumed"] == [first, first + 5]
    assert run.folder == short.folder
    assert run.kept_epochs == [3, first, 21]
    assert not validate(tmp_path / "runs").faults
    assert (
        run.record["files"][f"weights_{first}.safetensors"]
        == short.record["files"][store.WEIGHTS]
    )


def test_a_kill_at_any_write_of_an_extension_loses_nothing(tmp_path, monkeypatch):
    whole, short = longer(tmp_path / "whole", 12), longer(tmp_path / "short", 8)
    write = store.write_atomically
    for calls in itertools.count():
        root, left = (
            shutil.copytree(tmp_path / "short", tmp_path / str(calls)),
            iter(range(calls)),
        )

        def dying(path, content, left=left):
            if next(left, None) is None:
                raise SystemError
            write(path, content)

        with monkeypatch.context() as patch:
            for module in ("runs.store", "training.writer", "runs.replacing"):
                patch.setattr(f"bnclib.{module}.write_atomically", dying)
            try:
                longer(root, 12, extend=True)
                break
            except SystemError:
                pass
        (run,) = load_runs(root)
        assert results(run) in (results(short), results(whole))
        assert run.network(epoch=8)
        assert results(longer(root, 12, extend=True)) == results(whole)
        assert longer(root, 13, extend=True).kept_epochs == [8, 12, 13]
        assert not validate(root).faults
    assert calls > 12


def test_a_run_without_its_state_trains_again_and_says_so(tmp_path, capsys):
    whole, short = longer(tmp_path / "whole", 12), longer(tmp_path / "runs", 8)
    (short.folder / store.STATE).unlink()
    run = longer(tmp_path / "runs", 12, extend=True)
    assert results(run) == results(whole)
    assert run.kept_epochs == [8, 12]
    assert "again from epoch 0" in capsys.readouterr().err


def test_a_formal_run_stays_beside_its_extension(tmp_path):
    root = copy_runs(tmp_path, "fig1/mlp/K97/seed_1")
    grid = runs_of(
        parameters.check(
            {"protocol": "fig1", "seeds": 1, "epochs": 20_000, "formal": False}
        )
    )
    (job,) = plan(grid, root, extend=True)
    assert (job.folder.name, job.shorter.name) == ("epochs_20000", "seed_1")


@pytest.mark.parametrize(
    "values",
    [
        {"nuclear_weight": 0.1, "min_lr": 1e-5},
        {"protocol": "alignment", "record_every": None},
    ],
)
def test_a_schedule_that_depends_on_the_epochs_is_not_extended(values, tmp_path):
    longer(tmp_path, 8, **values)
    before = contents(tmp_path)
    with pytest.raises(InputError, match="cannot be extended"):
        longer(tmp_path, 12, extend=True, **values)
    assert contents(tmp_path) == before


def test_weights_of_an_epoch_that_has_passed_are_refused(tmp_path):
    longer(tmp_path, 8)
    for epochs in (8, 12):
        with pytest.raises(InputError, match="has passed epoch 3"):
            longer(tmp_path, epochs, keep_weights=3, extend=True)


def test_an_ablation_of_ones_own_network_at_a_kept_epoch(tmp_path):
    (run,) = own(tmp_path, "Plain", lr=0.05, keep_weights=10, moduli=11)
    cuts = (
        bnclib.ablate(run, file("Plain"), epoch=10, frequencies=[1, 5])
        .query("leading")
        .set_index(["action", "frequencies"])
    )
    network, (pairs, labels) = (
        run.network(file("Plain"), 10).requires_grad_(False),
        run.split()[1],
    )
    W = network.classifier.weight
    angles = (
        2 * torch.pi * (metrics.fourier_power(W).argmax() + 1) * torch.arange(11) / 11
    )
    waves = torch.stack([angles.cos(), angles.sin()], dim=1)
    W -= waves @ torch.linalg.lstsq(waves, W).solution
    assert (
        cuts.loc[("remove", 1), "accuracy"]
        == (network(pairs).argmax(dim=1) == labels).float().mean()
    )
    assert cuts.loc[("keep", 5), "accuracy"] == cuts["unedited"].iloc[0]
    (normalised,) = own(tmp_path, "OldWeightNorm")
    with pytest.raises(InputError, match="computed from other weights"):
        bnclib.ablate(normalised, file("OldWeightNorm"), frequencies=[1])


@pytest.mark.parametrize(
    ("name", "lost"),
    [
        ("HookedSchedule", "last_epoch"),
        ("Window", "past"),
        ("CountsByAList", "history"),
    ],
)
def test_a_class_with_hidden_state_trains_from_the_start(name, lost, tmp_path, capsys):
    """Each acts only after epoch 8, so the step after the checkpoint is the same."""
    (whole,) = own(tmp_path / "whole", name)
    own(tmp_path / "broken", name, stop_after=8)
    (broken,) = own(tmp_path / "broken", name)
    assert broken.record["files"] == whole.record["files"]
    assert lost in capsys.readouterr().err.splitlines()[-1]


def test_weights_of_other_shapes_are_never_averaged(tmp_path, monkeypatch):
    own(tmp_path / "a", "Plain", seeds=[1, 2])
    monkeypatch.setenv("HABITS_WIDTH", "12")
    with pytest.raises(InputError, match="now starts differently"):
        own(tmp_path / "a", "Plain", seeds=[1, 2, 3])
    own(tmp_path / "b", "Plain", seeds=3)
    runs = load_runs(tmp_path / "a") + load_runs(tmp_path / "b")
    assert [len(group) for group in runs.apart().values()] == [2, 1]
    assert len(bnclib.compare("train_loss", runs).axes[0].lines) == 2
