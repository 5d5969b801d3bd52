import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import fem

TIMES = np.linspace(0, 1, 13)


def yielding(grad_u, old_plastic):
    stress = grad_u - 1.25 * old_plastic
    size = np.sqrt(stress @ stress + 1e-30)
    return {"plastic": old_plastic + 0.8 * np.maximum(1 - 0.05 / size, 0) * stress}


@fem.density(history={"plastic": np.zeros(2)}, update=yielding)
def shear(grad_u, plastic):
    return (grad_u - plastic) @ (grad_u - plastic) / 2


def sheet(rates=None, count=6):
    model = fem.Model(fem.box((count, count)), u=1)
    model.add(shear, name="shear")
    if rates:
        model.add(rates(lambda dot_u: dot_u**2 / 2))
    model.fix("u", on="xmin")
    model.load("u", on="ymax", value=lambda X, t: 0.3 / count * np.sin(4 * t), name="shake")
    return model


def assert_same(first, second):
    assert first.t == second.t and first.reaction("u") == second.reaction("u")
    for name in "u", "dot_u":
        assert np.array_equal(first[name], second[name])
    assert np.array_equal(first.at_quadrature("plastic"), second.at_quadrature("plastic"))
    assert first.at_quadrature("plastic").any()


@pytest.mark.parametrize(
    "rates, options",
    [
        (None, {}),
        (fem.density, {}),
        (fem.kinetic, {}),
        (fem.kinetic, {"method": "explicit"}),
        pytest.param(fem.kinetic, {"solver": "multigrid"}, marks=pytest.mark.slow),
    ],
)
def test_a_restart_gives_the_same_bits(tmp_path, rates, options):
    file, count = tmp_path / "run.state", 60 if "solver" in options else 6

    def save(state):
        if state.t == TIMES[6]:
            state.save(file)

    whole = fem.evolve(sheet(rates, count), TIMES, each_step=save, **options)
    model = sheet(rates, count)
    start = fem.load(file, model)
    assert_same(start, whole[6])
    assert_same(fem.evolve(model, TIMES[6:], start, **options)[-1], whole[-1])


@pytest.mark.slow
def test_a_path_restarts_to_the_same_bits(tmp_path):
    def build():
        model = sheet()
        model.load("u", on="ymax", value=0.05, name="shake")
        return model

    def save(state):
        if len(state.steps) == 9:
            state.save(tmp_path / "path.state")

    whole = fem.follow(build(), lambda state: state.t > 0.5, each_step=save)
    model = build()
    rest = fem.follow(
        model, lambda state: state.t > 0.5, start=fem.load(tmp_path / "path.state", model)
    )
    assert list(rest.t) == list(whole.t[8:]) and len(rest) > 3
    assert_same(rest[-1], whole[-1])


@pytest.mark.slow
def test_a_loaded_state_unloads_like_the_original(tmp_path):
    model = sheet()
    loaded = fem.solve(model, steps=3, to=0.4)
    loaded.save(tmp_path / "a")
    again = fem.load(tmp_path / "a", model)
    model.remove("shake")
    assert_same(fem.solve(model, 2, again), fem.solve(model, 2, loaded))


def run(folder, last_words=lambda state: None):
    """A script that takes up its work wherever it was stopped."""
    model, file = sheet(fem.kinetic), Path(folder) / "run.state"
    start = fem.load(file, model) if file.exists() else model.state()
    series = fem.TimeSeries(Path(folder) / "run.pvd", plastic="plastic")

    def record(state):
        series(state)
        last_words(state)
        state.save(file)

    return fem.evolve(model, TIMES[start.t <= TIMES], start, each_step=record, keep=False)[-1]


def steps_in(folder):
    text = (folder / "run.pvd").read_text()
    return [(t, (folder / x).read_bytes()) for t, x in re.findall(r'p="(.*?)".*file="(.*?)"', text)]


@pytest.mark.slow
def test_a_run_that_is_killed_goes_on(tmp_path):
    script = (
        "import runpy, sys, time\n"
        "def wait(state):\n"
        "    if state.t > 0.5: print('now', flush=True); time.sleep(100)\n"
        "runpy.run_path(sys.argv[1])['run'](sys.argv[2], wait)"
    )
    command = [sys.executable, "-c", script, __file__, tmp_path / "killed"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "now\n"
        process.kill()
    assert len(steps_in(tmp_path / "killed")) == 8
    assert_same(run(tmp_path / "killed"), run(tmp_path / "whole"))
    assert steps_in(tmp_path / "killed") == steps_in(tmp_path / "whole")


@pytest.mark.slow
def test_a_series_starts_afresh_with_a_new_run_and_numbers_a_path(tmp_path):
    model = sheet()
    for times in TIMES, TIMES[3:6]:
        fem.evolve(model, times, each_step=fem.TimeSeries(tmp_path / "run.pvd"))
    assert [float(t) for t, _ in steps_in(tmp_path)] == list(TIMES[3:6])
    path = fem.follow(model, lambda s: s.t > 0.1, each_step=fem.TimeSeries(tmp_path / "run.pvd"))
    assert [float(t) for t, _ in steps_in(tmp_path)] == list(range(len(path)))


def test_a_full_disk_leaves_the_last_file_whole(tmp_path, monkeypatch):
    model = sheet()
    model.state(u=1.0).save(tmp_path / "a")

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        model.state(u=2.0).save(tmp_path / "a")
    assert os.listdir(tmp_path) == ["a"] and (fem.load(tmp_path / "a", model)["u"] == 1).all()


def test_files_that_do_not_fit_are_refused(tmp_path):
    file, model = tmp_path / "a", sheet()
    fem.solve(model, to=0.4).save(file)
    with pytest.raises(ValueError, match="other points"):
        fem.load(file, sheet(count=5))
    other = sheet()
    other.remove("shear")
    other.add(shear, name="renamed")
    with pytest.raises(ValueError, match="history of 'shear"):
        fem.load(file, other)
    other = sheet()
    other.remove("shake")
    with pytest.raises(ValueError, match="load 'shake'"):
        fem.load(file, other)

    content = file.read_bytes()
    middle = content.index(b"NUMPY") + 200
    for damaged in b"", content[:-99], content[:middle] + b"?" + content[middle + 1 :]:
        file.write_bytes(damaged)
        with pytest.raises(ValueError, match="damaged"):
            fem.load(file, model)
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("index.json", json.dumps({"format": "fado-fem state", "version": 2}))
    with pytest.raises(ValueError, match="version 2"):
        fem.load(file, model)


def test_progress_bars(capsys):
    fem.evolve(sheet(), TIMES[:3], progress=True)
    fem.follow(sheet(), lambda state: state.t > 0.01, progress=True)
    shown = capsys.readouterr().err
    assert "evolve" in shown and "follow" in shown


def stored_run():
    model = sheet(fem.kinetic, count=2)
    return model, fem.evolve(model, TIMES)


def test_a_file_of_format_version_1_opens_and_continues():
    """The file holds `stored_run`'s state at TIMES[6]. It must never be written again."""
    model, states = stored_run()
    start = fem.load(Path(__file__).with_name("version_1.state"), model)
    np.testing.assert_allclose(start["u"], states[6]["u"], atol=1e-8)
    assert start.at_quadrature("plastic").any()
    np.testing.assert_allclose(
        fem.evolve(model, TIMES[6:], start)[-1]["u"], states[-1]["u"], atol=1e-7
    )
