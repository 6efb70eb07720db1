"""Small real libraries, for what no official wheel shows."""

import subprocess
import sys

from benchmarks import planting
from tests.support import need_program


def library(path, source="", *options):
    path.parent.mkdir(parents=True, exist_ok=True)
    command = [need_program("g++"), "-shared", "-fPIC", "-x", "c++", "-", "-x", "none"]
    command += ["-Wl,--no-as-needed", *map(str, options), "-o", path]
    subprocess.run(command, input=source, text=True, check=True)
    return path


def cuda_library(path, *gencodes, options=()):
    source = path.with_suffix(".cu")
    path.parent.mkdir(parents=True, exist_ok=True)
    source.write_text(
        "__global__ void twice(float *x) { x[0] *= 2; }\n"
        'extern "C" void launch(float *x) { twice<<<1, 1>>>(x); }\n'
    )
    command = [need_program("nvcc"), "-shared", "-Xcompiler", "-fPIC", *options, source, "-o", path]
    subprocess.run([*command, *(f"-gencode={code}" for code in gencodes)], check=True)
    return path


def tree_needing(folder, *dependencies):
    """A real MXNet that also needs these libraries, as a source build would."""
    tree = planting.source_tree("mxnet==1.9.1", folder)
    added = [word for name in dependencies for word in ("--add-needed", str(name))]
    subprocess.run([need_program("patchelf"), *added, tree / "lib/libmxnet.so"], check=True)
    return tree


def bare_venv(folder, python=sys.executable):
    subprocess.run([python, "-m", "venv", "--without-pip", folder], check=True)
    return folder
