"""What a script finds where no overlay can be had."""

import os
import socket
from pathlib import Path

import pytest
from buildcheck.probes.core import protection


def entry_in(project):
    return {"cwd": str(project), "script": "train.py", "arguments": []}


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/train.py").write_text("")
    return tmp_path / "project"


@pytest.fixture
def protected(project, tmp_path, monkeypatch):
    scratch = tmp_path / ("a-long-name-" * 6)
    scratch.mkdir()
    monkeypatch.setattr(protection, "on_a_disk", lambda folder: folder)
    made = []

    def protect(method):
        terms = protection.Terms(allow_writes=True, allow_network=True, contained=False)
        folder = protection.tempfile.mkdtemp(dir=scratch)
        made.append(protection.Protection(folder, terms, entry_in(project)))
        made[-1].method = method
        if method != "off":
            made[-1].plan_copies()
        return made[-1]

    yield protect
    made[0].close()


def test_a_long_tmpdir_leaves_room_for_a_loaders_socket(project, protected):
    protect = protected("off")
    layer = protect.new_layer(entry_in(project))
    temporary = Path(layer["variables"]["TMPDIR"])
    assert temporary.samefile(layer["own"] + "/tmp")
    (temporary / "pymp-12345678").mkdir()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(temporary / "pymp-12345678/listener-12345678"))
    protect.close()
    assert not os.path.lexists(temporary.parents[2])


def test_a_link_within_the_folder_stays_within_each_copy(project, protected):
    (project / "run-7").mkdir()
    (project / "run-7/model.params").write_text("trained")
    (project / "latest").symlink_to(project / "run-7")
    protect = protected("landlock")
    copies = []
    for text in ("first run", "second run"):
        layer = protect.new_layer(entry_in(project))
        copies.append(Path(layer["entry"]["cwd"]))
        (copies[-1] / "latest/model.params").write_text(text)
        protect.keep(layer["name"])
    found = [(folder / "run-7/model.params").read_text() for folder in (project, *copies)]
    assert found == ["trained", "first run", "second run"]


def test_the_home_folder_takes_new_files_and_keeps_them_for_later_runs(
    project, protected, tmp_path, monkeypatch
):
    home = tmp_path / "home"
    (home / ".cache").mkdir(parents=True)
    (home / "data.txt").write_text("data")
    monkeypatch.setenv("HOME", str(home))
    protect = protected("landlock")
    first = protect.new_layer(entry_in(project))
    for name in (".mxnet/model.params", ".cache/fonts"):
        Path(first["variables"]["HOME"], name).write_text("fetched")
    assert protect.keep(first["name"])
    seen = Path(protect.new_layer(entry_in(project))["variables"]["HOME"])
    assert (seen / ".mxnet/model.params").read_text() == "fetched"
    assert (seen / "data.txt").read_text() == "data"
    assert sorted(path.name for path in home.rglob("*")) == [".cache", "data.txt"]


def test_a_linked_output_folder_is_named(project, tmp_path):
    (tmp_path / "large-disk").mkdir()
    (project / "out").symlink_to("../large-disk")
    named = protection.named_paths(str(project), str(project / "train.py"), [])
    assert str(tmp_path / "large-disk") in named
