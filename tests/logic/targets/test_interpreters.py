"""Which Python a TARGET names, and which scripts stand for one."""

import shutil
import subprocess
import sys

import pytest

from buildcheck.errors import TargetError
from buildcheck.targets import spec
from buildcheck.targets.machines.machine import RemoteError
from tests.limited import in_private_mounts
from tests.support import COMMAND, buildcheck, error_line

WRAPPERS = [
    '#!/bin/sh\nexec /opt/env/bin/python "$@"',
    '#!/bin/sh\n# don\'t make this default\nexport USE_MKL=1\npython3.6 -u -X dev "$@"\nexit $?',
    '#!/bin/bash\nREAL="$(dirname "$0")/bin/python"\nUSE_X=1 taskset -c 0 \\\n  "$REAL" "${@}"',
    '#!/bin/sh\nif [ -d /x ]; then exec "${PYTHON:-python3}" ${1+"$@"}; fi',
    '#!/bin/sh\n. /opt/activate && exec env -i A=1 "$(command -v python3)" "$@" 2>&1',
    '#!/bin/bash\nmain() {\n  exec conda run -n mx python "$@"\n}\nmain "$@"',
    '#!/bin/bash\nargs=("$@")\nexec "$(dirname "$0")/python" "${args[@]}"',
    "#!/bin/csh\nsetenv A 1\nexec python $argv:q",
    '#!/bin/sh\nexec qemu-x86_64 -cpu Nehalem "/my env/bin/python3" "$@"',
    "#!/usr/bin/python3\nimport os, sys\nos.execv(PYTHON, [PYTHON] + sys.argv[1:])",
    '#!/bin/bash\nset -euo pipefail\nset +x -o errtrace\nexec python "$@"',
    '#!/bin/sh\nset -- python "$@"\nexec "$@"',
    '#!/bin/sh\nset -- -u "$@"\nexec python "$@"',
    '#!/bin/bash\nlog() { level=$1; shift; echo "$@" >&2; }\nlog info hi\nexec python "$@"',
    '#!/bin/bash\nopts=()\n[[ $A && $B/c ]] && opts+=(-u)\nexec python "${opts[@]}" "$@"',
    "#!/bin/sh\nLIB=$(python -c 'import site; print(site.USER_BASE)')/lib\nexec python \"$@\"",
    '#!/bin/bash\neval "$(/opt/conda/bin/conda shell.bash hook)"\nconda activate /envs/python3\n'
    'command -v python &>/dev/null || exit 1\npython --version > ./log\nexec python "$@"',
    '#!/bin/sh\nPYTHON="${PYTHON:-python3}"\nmkdir -p /tmp/cache\neval exec $PYTHON \'"$@"\'',
    '#!/bin/sh\nREAL="/my env/bin/python"\nexec "$REAL" "$@"',
    '#!/bin/sh\nexec conda run -n python3 --no-capture-output python "$@"',
    "#!/bin/csh\nset path = (/opt/env/bin $path)\nset a = 1\nexec python $argv:q",
    "#!/usr/bin/fish\nset -x A 1\nexec python $argv",
    "#!/usr/bin/python3\nimport os.path, sys\nfrom subprocess import call\n"
    'os.environ["A"] = sys.argv[0]\nsys.exit(call([sys.executable, "-u", *sys.argv[1:]]))',
    'export A=1\nexec python "$@"',
]
JOBS = [
    'set -- train.py; python "$@"',
    'set -e train.py\nexec python "$@"',
    'set -o errexit train.py "$@"\nexec python "$@"',
    '[ $# = 0 ] && set -- -m train\npython "$@"',
    'eval set -- "$SAVED"\npython "$@"',
    'eval "set -- train.py"\npython "$@"',
    'eval "$(echo set -- train.py)"\npython "$@"',
    'set -- python "$@"\nset -- python train.py\nexec "$@"',
    'shift\npython "$@"',
    'while getopts g: o; do :; done\nshift $((OPTIND - 1))\npython "$@"',
    'main() { set -- train.py; python "$@"; }\nmain "$@"',
    'args=(train.py "$@")\npython "${args[@]}"',
    'args=(train.py)\nargs+=("$@")\npython "${args[@]}"',
    'args=("$@"); args[0]=train.py\npython "${args[@]}"',
    'args=train.py\nif [ -n "$A" ]; then args="$@"; fi\npython $args',
    'args="$@"\nread -r args < job.txt\npython $args',
    'args="$@"\nfor args in a.py b.py; do python $args; done',
    'keep() { args=("$@"); }\nkeep train.py\npython "${args[@]}"',
    'OPTS="-u train.py"\npython $OPTS "$@"',
    'python ${OPTS:-train.py} "$@"',
    'PYTHON="python train.py"\n$PYTHON "$@"',
    'PY=train.py\nexec python $PY "$@"',
    'exec python train.py --with python "$@"',
    'python -umtrain "$@"',
    'python -- "$@"',
    f'python {"$OPTOPTOPT " * 40} train "$@"',
    'tmux new -d "python -u train.py"\npython "$@"',
    'case $1 in -c) (python train.py);; esac\npython "$@"',
    'python train.py\npython "$@"',
    'python "$@" && nohup python3 -m train > log 2>&1 &',
    "python -c 'import train'\npython \"$@\"",
    'python <<EOF\nimport train\nEOF\npython "$@"',
    'loss=$(python train.py)\npython "$@"',
    'echo "`python train.py`"\npython "$@"',
    'py() { python "$@"; }\npy train.py\npy "$@"',
    "trap 'python train.py' EXIT\npython \"$@\"",
    'until python train.py; do sleep 1; done\npython "$@"',
    './train.py\npython "$@"',
    'bash prepare.sh\npython "$@"',
    'taskset -c 0 build/train\npython "$@"',
    'torchrun train\npython "$@"',
    'make -j8\npython "$@"',
    'f() { f "$@" "$@"; }\nf "$@"\npython "$@"',
]
JOBS_IN_PYTHON = [
    'sys.argv[1:] = ["train"]',
    'sys.argv.insert(1, "train")',
    "sys.argv = [sys.argv[0], JOB]",
    "del sys.argv[1:]",
    "os.system(JOB)",
    "import train",
]
EVIDENCE = [
    '#!/bin/sh\n#SBATCH -N1\nsrun python "$@"\n',
    '#!/bin/sh\ncat train.txt | python "$@"\n',
    '#!/bin/sh\nfor s in 1 2 3; do python "$@" --seed $s; done\n',
    '#!/bin/sh\nmake -j8 USE_BLAS=openblas "$@"',
    '#!/bin/sh\nninja "$@"',
    '#!/bin/sh\npython setup.py install "$@"',
    '#!/bin/sh\nexec python -m pip install "$@"',
    '#!/bin/sh\ncmake -DPYTHON_EXECUTABLE=/usr/bin/python "$@"',
    '#!/bin/sh\nsudo apt-get install python3 "$@"',
    '#!/bin/sh\nsudo docker build -t python "$@"',
    '#!/bin/sh\n# exec python "$@"\necho "run:\npython $@"\n./configure',
    '#!/bin/bash\npy() { python3 "$@"; }\nrm -rf build\npy setup.py install',
    '#!/bin/bash\nfunction py {\n  python3 "$@"\n}\npy setup.py install',
    "#!/bin/sh\nninja\ncat > run <<'EOF'\nexec python \"$@\"\nEOF",
    '#!/usr/bin/python3\nsubprocess.call([sys.executable, "setup.py"] + sys.argv[1:])',
    'FROM ubuntu\nRUN make USE_CUDA=0\nENTRYPOINT exec python "$@"',
    'My wrapper has\nexec python "$@"',
    "#!/bin/csh\nset argv = (train.py)\nexec python $argv:q",
    *(f"#!/bin/bash\n{job}" for job in JOBS),
    *(
        f"#!/usr/bin/python3\nimport os, sys\n{job}\nos.execv(PYTHON, [PYTHON] + sys.argv[1:])"
        for job in JOBS_IN_PYTHON
    ),
]


def script(path, text="#!/bin/sh", mode=0o755):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text + "\n")
    path.chmod(mode)
    return path


@pytest.mark.parametrize("text", WRAPPERS)
def test_a_script_that_hands_its_arguments_to_a_python_is_an_interpreter(tmp_path, text):
    path = script(tmp_path / "run.sh", text)
    assert spec.parse(str(path)) == spec.Interpreter(str(path))


@pytest.mark.parametrize("text", EVIDENCE)
def test_any_other_script_is_only_read(tmp_path, text):
    path = script(tmp_path / "build.sh", text)
    assert spec.parse(str(path)) == spec.Pasted(path)


def test_a_shim_and_a_wrapper_of_a_wrapper_are_interpreters(tmp_path):
    shim = script(tmp_path / "python3", '#!/bin/sh\np="${0##*/}"\nexec pyenv exec "$p" "$@"')
    script(tmp_path / "inner", WRAPPERS[0])
    outer = script(tmp_path / "outer", '#!/bin/sh\nexec "$(dirname "$0")/inner" "$@"')
    for path in (shim, outer):
        assert spec.parse(str(path)) == spec.Interpreter(str(path))


PYENV_SHIM = """#!/usr/bin/env bash
set -e
[ -n "$PYENV_DEBUG" ] && set -x

program="${0##*/}"
if [[ "$program" = "python"* ]]; then
  for arg; do
    case "$arg" in
    -c* | -- ) break ;;
    */* )
      if [ -f "$arg" ]; then
        export PYENV_FILE_ARG="$arg"
        break
      fi
      ;;
    esac
  done
fi

export PYENV_ROOT="/opt/pyenv"
exec "/opt/pyenv/libexec/pyenv" exec "$program" "$@"
"""


def test_the_name_of_a_shim_does_not_make_a_job_an_interpreter(tmp_path):
    path = script(tmp_path / "python3", PYENV_SHIM)
    assert spec.parse(str(path)) == spec.Interpreter(str(path))
    for job in ('exec python train.py "$@"', 'exec ./train.sh "$@"', 'shift\nexec "$REAL" "$@"'):
        assert spec.parse(str(script(path, f"#!/bin/sh\n{job}"))) == spec.Pasted(path)


def test_a_job_counts_in_a_script_that_is_sourced_or_started(tmp_path):
    script(tmp_path / "inner", f"#!/bin/sh\n{JOBS[0]}")
    for text in ('. ./inner\npython "$@"', 'exec "$(dirname "$0")/inner" "$@"'):
        path = script(tmp_path / "outer", f"#!/bin/sh\n{text}")
        assert spec.parse(str(path)) == spec.Pasted(path)


@pytest.mark.parametrize("variable", ["CONDA_PREFIX", "VIRTUAL_ENV"])
def test_the_python_on_path_wins_over_a_stale_variable(tmp_path, monkeypatch, variable):
    stale, first = (script(tmp_path / name / "bin/python") for name in ("stale", "first"))
    monkeypatch.setenv(variable, str(tmp_path / "stale"))
    for path, wanted in (
        (f"{first.parent}:/usr/bin", first),
        (f"{first.parent}:{stale.parent}", first),
        (f"{stale.parent}:{first.parent}", stale),
    ):
        monkeypatch.setenv("PATH", path)
        assert spec.default_python() == str(wanted)


def test_an_interpreter_without_execute_permission_is_called_that(tmp_path, monkeypatch, machine):
    real = tmp_path / "python3.11"
    shutil.copyfile("/bin/sh", real)
    link = tmp_path / "venv/bin/python"
    link.parent.mkdir(parents=True)
    link.symlink_to(real)
    wrapper = script(tmp_path / "run.sh", WRAPPERS[0], 0o644)
    monkeypatch.setenv("PATH", str(link.parent))
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "venv"))
    for name in map(str, (real, link, tmp_path / "venv", wrapper)):
        for find in (spec.parse, spec.find_python):
            with pytest.raises(TargetError, match=r"has no execute permission; .*chmod"):
                find(name)
        with pytest.raises(RemoteError, match="has no execute permission"):
            machine.call("named_python", name=name)
    for name in ("python", None):
        with pytest.raises(TargetError, match="has no execute permission"):
            spec.parse(name)


def test_an_interpreter_on_a_noexec_mount_is_called_that(tmp_path):
    mounted = f"mount -t tmpfs -o noexec tmpfs {tmp_path}; cp {sys.executable} {tmp_path}/python"
    command = [*in_private_mounts(mounted), *COMMAND, "inspect", tmp_path / "python"]
    assert "mounted noexec" in error_line(subprocess.run(command, capture_output=True, text=True))


def test_a_wrapper_without_its_first_line_is_told_so(tmp_path):
    assert "#!/bin/sh" in error_line(buildcheck("inspect", script(tmp_path / "w", WRAPPERS[-1])))
