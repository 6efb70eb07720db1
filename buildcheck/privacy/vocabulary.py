"""The names that give nobody away: well-known parts of paths, and ordinary words."""

import functools
import re

from buildcheck.model import kernels
from buildcheck.model.facts import FEATURE_TITLES

SOFTWARE = frozenset(
    """
    mxnet libmxnet numpy scipy opencv cv python pypy pip setuptools cython gcc g clang llvm cmake
    make ninja ccache cuda cudnn cublas cudart nccl nvcc nvidia tensorrt mkl mklml mkldnn dnnl
    onednn oneapi intel openblas blas lapack atlas blis openmp jpeg libjpeg turbo turbojpeg glibc
    conda miniconda anaconda miniforge mambaforge mamba micromamba pyenv virtualenv poetry uv
    buildcheck horovod dmlc mshadow nnvm tvm gluon gluoncv jemalloc tcmalloc gperftools
    """.split()
)
PATH_WORDS = SOFTWARE | frozenset(
    """
    usr local lib libs libexec bin sbin opt etc var tmp temp home users mnt media srv proc sys dev
    run share include src source build builds dist site packages package pkgs env envs venv venvs
    virtualenvs versions shims cache wheels deps egg info whl py cp cu post rc a b m mu none any abi
    manylinux linux gnu gnueabihf x x86 amd aarch arm armv ppc le i win macosx darwin wsl tegra
    targets stubs compat compiler compilers libraries and latest lin pthread serial alternatives
    apache incubator native headless contrib release debug relwithdebinfo config cmakecache
    cmakelists cmakefiles makefile ld so conf d txt mk json zip log md html exe dll dylib pth pyc
    rdparty core operator nn tensor engine storage io c api common executor imperative ndarray
    symbol kvstore runtime base libinfo context util utils init main ctypes importlib bootstrap
    dynload distutils register random multiarray fallback module model block parameter image onnx
    amp test tests tools program files appdata roaming programs scripts windows system library
    frameworks framework cellar homebrew workspace work app data self cpuinfo null cgroup fs stdin
    """.split()
)
# Beyond buildcheck's own sentences: the words of loaders' errors, and accounts that name no one.
OTHER_WORDS = frozenset(
    """
    root user admin ubuntu debian centos localhost host names paths addresses secrets serials
    shared object file directory such open found undefined error errors failed exec run ssh docker
    true false yes off default enabled disabled unknown standard input pasted text new old fast
    slow experiments report result results diagnose inspect check against gpu gpus cpu haswell
    """.split()
)


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", text.lower())


def _made_of(name: str, known: frozenset[str]) -> bool:
    # A long number may be an account or a ticket; a version's parts are short.
    return not re.search(r"\d{5}", name) and all(word in known for word in _words(name))


def well_known(component: str) -> bool:
    """As in site-packages, python3.7 or mxnet-mkl-1.5.0."""
    return _made_of(component, PATH_WORDS)


@functools.cache
def _ordinary_words() -> frozenset[str]:
    from buildcheck.causes import EXPLANATIONS

    texts = [
        *(" ".join(map(str, vars(explanation).values())) for explanation in EXPLANATIONS.values()),
        *(f"{kernel.name} {kernel.family} {kernel.title}" for kernel in kernels.KERNELS.values()),
        *FEATURE_TITLES,
        *FEATURE_TITLES.values(),
    ]
    return PATH_WORDS | OTHER_WORDS | frozenset(_words(" ".join(texts)))


def ordinary(name: str) -> bool:
    """Whether buildcheck's own sentences could hold this, so that replacing it would spoil them."""
    return _made_of(name, _ordinary_words())
