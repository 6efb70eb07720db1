"""Reading and validating a policy."""

import os

import pytest

from buildcheck.errors import BuildcheckError
from buildcheck.gate.policy import Policy, resolve
from tests.support import SAMPLES, buildcheck, error_line


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", ["buildcheck.toml", "pyproject.toml"])
def test_a_saved_policy_opens_whole(name):
    folder = SAMPLES / "format-1-policy"
    assert resolve({}, folder / name) == Policy(
        require=("mkldnn", "opencv", "blas=openblas"),
        forbid=("debug", "int64"),
        ignore=("jpeg-slow", "gpu"),
        max_slowdown=1.25,
        kernels=("resnet-inference", "gemm"),
        against="pip:mxnet==1.9.1",
        baseline=str(folder / "../format-1/source-against-mkl.json"),
        file=folder / name,
    )


def test_a_flag_replaces_its_own_key_only(tmp_path):
    (tmp_path / "buildcheck.toml").write_text('require = ["s3"]\nmax-slowdown = 2\n')
    policy = resolve({"require": ["opencv"], "forbid": None})
    assert (policy.require, policy.max_slowdown) == (("opencv",), 2)


def test_the_nearest_policy_within_the_checkout_is_read(tmp_path, monkeypatch):
    (tmp_path / "buildcheck.toml").write_text("")
    checkout = tmp_path / "checkout"
    (checkout / ".git").mkdir(parents=True)
    (checkout / "src").mkdir()
    (checkout / "src/pyproject.toml").write_text("[tool.ruff]\n")
    monkeypatch.chdir(checkout / "src")
    assert resolve({}).file is None
    for name, text in (("pyproject.toml", "[tool.buildcheck]\n"), ("buildcheck.toml", "")):
        (checkout / name).write_text(text)
        assert resolve({}).file == checkout / name
        (checkout / name).unlink()


@pytest.mark.parametrize(
    ("against", "is_path"), [("old", True), ("../old", True), ("python3.8", False)]
)
def test_paths_in_a_file_are_relative_to_it(tmp_path, against, is_path):
    (tmp_path / "ci").mkdir()
    (tmp_path / "ci/gate.toml").write_text(f'against = "{against}"')
    expected = os.path.join(tmp_path, "ci", against) if is_path else against
    assert resolve({}, "ci/gate.toml").against == expected


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_a_file_is_read_however_it_was_saved(tmp_path, encoding, line_end):
    text = f'# caf\xe9{line_end}require = "MKLDNN, s3"{line_end}'
    (tmp_path / "buildcheck.toml").write_bytes(text.encode(encoding))
    assert resolve({}).require == ("mkldnn", "s3")


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ('requires = ["mkldnn"]', "did you mean require?"),
        ("max_slowdown = 1.25", "did you mean max-slowdown?"),
        ('require = ["mkldn"]', "did you mean mkldnn?"),
        ('require = ["blas=openblass"]', "did you mean openblas?"),
        ('require = ["openblas"]', "write blas=openblas"),
        ('require = ["cuda=on"]', "only blas takes a value"),
        ('require = ["blas=VENDOR"]', "no BLAS vendor"),
        ('require = ["blas=mkl", "blas=openblas"]', "one BLAS serves"),
        ('require = ["onednn"]\nforbid = ["mkldnn"]', "both required and forbidden"),
        ('ignore = ["blas-slo"]', "did you mean blas-slow?"),
        ('kernels = ["sofmax"]', "did you mean softmax?"),
        ("require = true", "not a list of names"),
        ('require = ""', "empty"),
        ("forbid = [1]", "not a list of names"),
        ("[require]\nmkldnn = true", "not a list of names"),
        ("baseline = 3", "as a string"),
        *((f"max-slowdown = {v}", "write 1.25") for v in ('"1.25"', "true", "0.25", "nan", "inf")),
        ("require = [mkldnn]", "line 1"),
        ("[tool.buildchek]", "[tool.buildcheck]?"),
        ("[buildcheck]", "[tool.buildcheck]?"),
        ('require = ["s3"]\n[tool.buildcheck]', "move it in there"),
    ],
)
def test_a_mistake_is_an_error_that_names_the_file(tmp_path, text, advice):
    (tmp_path / "buildcheck.toml").write_text(text)
    with pytest.raises(BuildcheckError, match=r"buildcheck\.toml.*; ") as error:
        resolve({})
    assert advice in str(error.value)


@pytest.mark.parametrize("header", ["tool.buildchek", "tool.build-check", "tools.buildcheck"])
def test_a_misspelt_table_in_pyproject_is_not_taken_for_no_policy(tmp_path, header):
    (tmp_path / "pyproject.toml").write_text(f'[{header}]\nrequire = ["s3"]')
    with pytest.raises(BuildcheckError, match="did you mean"):
        resolve({})


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("--require mkldn", "--require: there is no feature named 'mkldn'; did you mean mkldnn?"),
        ("--max-slowdown 25%", "as in 1.25"),
        ("--max-slowdown 0", "write 1.25"),
        ("--kernels mlp", "add --max-slowdown"),
        ("--device gpu", "add --max-slowdown"),
        ("--policy absent.toml", "cannot read the policy"),
        ("--baseline absent.json", "no baseline file"),
        ("--junit absent/out.xml", "cannot write"),
    ],
)
def test_bad_usage_is_refused_before_anything_starts(flags, advice):
    done = buildcheck("check", *flags.split())
    assert advice in error_line(done)
    assert "Examining" not in done.stderr


@pytest.mark.parametrize(
    ("other", "text", "advice"),
    [("pyproject.toml", "[tool.buildcheck]", "keep one"), (".buildcheck.toml", "", "rename it")],
)
def test_no_policy_is_passed_over(tmp_path, other, text, advice):
    (tmp_path / "buildcheck.toml").touch()
    (tmp_path / other).write_text(text)
    with pytest.raises(BuildcheckError, match=advice):
        resolve({})


def test_junit_is_never_written_over_the_baseline(tmp_path):
    (tmp_path / "base.json").write_text("kept")
    done = buildcheck("check", "--baseline", "base.json", "--junit", "base.json")
    assert "also an input" in error_line(done)
    assert (tmp_path / "base.json").read_text() == "kept"


def test_a_working_folder_that_is_gone_is_named(tmp_path, monkeypatch):
    (tmp_path / "gone").mkdir()
    monkeypatch.chdir(tmp_path / "gone")
    (tmp_path / "gone").rmdir()
    with pytest.raises(BuildcheckError, match="working folder has been removed"):
        resolve({}, None)
