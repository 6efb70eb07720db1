"""Real installs of a model server and of other frameworks. Each is made once, and kept."""

import fcntl
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.running import RESULTS

OLD_KERAS = (
    "keras-mxnet==2.2.4.3", "tensorflow-cpu==1.15.0", "mxnet==1.9.1", "numpy<1.19",
    "protobuf<3.20", "h5py<3", "gunicorn",
)  # fmt: skip


def find_python(version: str) -> str | None:
    """One that has pip, under pyenv or on PATH."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    candidates = [*pyenv.glob(f"versions/{version}.*/bin/python"), shutil.which(f"python{version}")]
    working = (
        str(python)
        for python in filter(None, candidates)
        if subprocess.run([python, "-m", "pip", "--version"], capture_output=True).returncode == 0
    )
    return next(working, None)


def made(folder: Path, *commands: Sequence[str | Path]) -> None:
    """Run the commands that fill a folder, unless they have all succeeded before."""
    RESULTS.mkdir(exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # tests run two at a time
        if not (folder / "installed").exists():
            shutil.rmtree(folder, ignore_errors=True)
            for command in commands:
                subprocess.run(command, check=True, cwd=RESULTS)
            (folder / "installed").touch()


def _venv(name: str, python: str, *installs: Sequence[str]) -> str:
    folder = RESULTS / name
    pip = [str(folder / "bin/python"), "-m", "pip", "install", "-qq"]
    made(folder, [python, "-m", "venv", folder], *([*pip, *each] for each in installs))
    return str(folder / "bin/python")


def keras(python36: str) -> str:
    """Keras with both its back ends, MXNet and TensorFlow 1, and gunicorn."""
    return _venv(".keras", python36, ["pip==21.3.1"], OLD_KERAS)  # 3.6's pip reads no newer wheels


def tensorflow2() -> str:
    return _venv(".tensorflow2", sys.executable, ["tensorflow-cpu"])


def _conda(name: str, *packages: str) -> Path:
    folder = RESULTS / name
    made(folder, ["micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge", *packages])
    return folder


def pytorch() -> str:
    """From conda-forge, since the usual wheel brings gigabytes of CUDA libraries."""
    return str(_conda(".pytorch", "python=3.11", "pytorch-cpu", "numpy") / "bin/python")


def nvcc() -> str:
    """The one on PATH, or else conda-forge's."""
    packages = ("cuda-nvcc-impl", "cuda-cudart-dev", "cuda-version=13.0")
    return shutil.which("nvcc") or str(_conda(".nvcc", *packages) / "bin/nvcc")
