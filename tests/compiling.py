"""Small real libraries, for what no official wheel shows."""

import os
import re
import subprocess
import sys

from benchmarks import environments, planting
from tests.support import SAMPLES, need_program


def library(path, source="", *options):
    path.parent.mkdir(parents=True, exist_ok=True)
    command = [need_program("g++"), "-shared", "-fPIC", "-x", "c++", "-", "-x", "none"]
    command += ["-Wl,--no-as-needed", *map(str, options), "-o", path]
    subprocess.run(command, input=source, text=True, check=True)
    return path


def cuda_library(path, *gencodes, options=()):
    nvcc = environments.nvcc()
    source = path.with_suffix(".cu")
    path.parent.mkdir(parents=True, exist_ok=True)
    source.write_text(
        "__global__ void twice(float *x) { x[0] *= 2; }\n"
        'extern "C" void launch(float *x) { twice<<<1, 1>>>(x); }\n'
    )
    command = [nvcc, "-shared", "-Xcompiler", "-fPIC", *options, source, "-o", path]
    subprocess.run([*command, *(f"-gencode={code}" for code in gencodes)], check=True)
    return path


def library_with_gpu_code(path):
    """Without nvcc: two containers of what `nvcc -fatbin` wrote for sm_80, sm_90 and PTX 9.0."""
    container = f'.balign 8; .incbin \\"{SAMPLES / "twice.fatbin"}\\"; '
    return library(path, f'asm(".pushsection .nv_fatbin, \\"a\\"; {container * 2}.popsection");')


def by_ldd(path, **environ):
    listed = subprocess.check_output(
        [need_program("ldd"), path], env=os.environ | environ, text=True
    )
    found = re.findall(r"(\S+) => (/.*) \(0x", listed)
    missing = set(re.findall(r"(\S+) => not found", listed))
    return {name: os.path.realpath(place) for name, place in found}, missing


def tree_needing(folder, *dependencies):
    """A real MXNet that also needs these libraries, as a source build would."""
    tree = planting.source_tree("mxnet==1.9.1", folder)
    added = [word for name in dependencies for word in ("--add-needed", str(name))]
    subprocess.run([need_program("patchelf"), *added, tree / "lib/libmxnet.so"], check=True)
    return tree


def bare_venv(folder, python=sys.executable):
    subprocess.run([python, "-m", "venv", "--without-pip", folder], check=True)
    return folder
