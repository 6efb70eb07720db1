"""Commands for the user to copy. Values outside the allow-list appear only as "$NAME"."""

import re
import shlex
from collections.abc import Iterable, Mapping

from buildcheck.model.facts import VariableSource
from buildcheck.model.results import DEFAULT_MARGIN
from buildcheck.model.variables import ALLOW_LIST, STAGED, affects_speed, changes_between
from buildcheck.targets.launch import Changes, Launch
from buildcheck.targets.machines import remote
from buildcheck.targets.request import Request
from buildcheck.targets.workloads.program import Program


def _from_the_shell(name: str) -> bool:
    return name not in ALLOW_LIST and bool(re.fullmatch(r"[A-Za-z_]\w*", name))


def assignment(name: str, value: str) -> str:
    if name in ALLOW_LIST:
        return f"{name}={shlex.quote(STAGED.sub('/path/to/', value))}"
    return f'{name}="${name}"' if _from_the_shell(name) else shlex.quote(f"{name}=")


def applying(changes: Changes, sources: Mapping[str, VariableSource]) -> tuple[str, ...]:
    """A variable that has a source is set after the shell, so it must be changed there."""

    def at_source(name: str, value: str | None, place: str) -> str:
        if value is None:
            return f"remove {name} from {place}, which sets it whatever your shell has"
        if name in ALLOW_LIST:
            return f"set {assignment(name, value)} in {place}, which overrides your shell"
        return f"in {place}, give {name} the value that it has on the other side"

    def line(name: str, value: str | None) -> str:
        if name in sources:
            return at_source(name, value, sources[name].title)
        if value is None:
            return f"unset {shlex.quote(name)}"
        if name in ALLOW_LIST:
            return f"export {assignment(name, value)}"
        return f"give {name} the value that it has on the other side"

    return tuple(line(name, value) for name, value in changes.items())


def for_cmd(line: str) -> str:
    """A fix as Windows' command prompt takes it, which has no export, unset or single quotes."""
    line = re.sub(r"\bexport (\w+)=(?:'([^']*)'|([^\s;]*))", r'set "\1=\2\3"', line)
    line = re.sub(r"\bunset ([A-Z_][A-Z0-9_]*)\b", r'set "\1="', line)
    line = line.replace('"; set "', '" && set "')
    return re.sub(r"""(?<= )'([^'"]+)'(?=[ ;,`]|$)""", r'"\1"', line)


def _variable_options(changes: Changes, prefix: str) -> list[str]:
    return [
        f"{prefix}unset-env {shlex.quote(name)}"
        if value is None
        else f"{prefix}env {assignment(name, value)}"
        for name, value in changes.items()
    ]


def _effective(launch: Launch) -> Changes:
    inherited, changes = launch.inherited, dict(launch.changes)
    if launch.environment is not None and not launch.original:  # a wheel, with a server's variables
        inherited = launch.machine.environ
        borrowed = changes_between(inherited, launch.environment)
        changes = {name: borrowed[name] for name in borrowed if affects_speed(name)} | changes
    return {
        name: value
        for name, value in changes.items()
        if name in launch.set_inside or value != inherited.get(name)
    }


def unrecorded(*launches: Launch) -> tuple[str, ...]:
    """The variables whose values the command from `comparing` takes from the user's shell."""
    names = [n for one in launches for n, value in _effective(one).items() if value is not None]
    return tuple(dict.fromkeys(filter(_from_the_shell, names)))


def repeating(command: str, request: Request, more: Iterable[str] = ()) -> str:
    """The command line that makes this request. `more` are that command's own options."""
    valued = {
        "--against": request.against,
        "--inside": request.inside,
        "--python": request.python,
        "--against-python": request.against_python,
        "--kernels": ",".join(request.kernels),
        "--keep-env": ",".join(sorted(request.keep_env)) if command == "diagnose" else None,
        "--mxnet-version": request.mxnet_version,
        "--gpu-arch": request.gpu_arch,
        "--device": request.device if request.device != "cpu" else None,
        "--margin": f"{request.margin:g}" if request.margin != DEFAULT_MARGIN else None,
        "--budget": f"{request.budget:g}" if request.budget else None,
    }
    words = ["buildcheck", command, *map(shlex.quote, filter(None, [request.target]))]
    words += [f"{option} {shlex.quote(value)}" for option, value in valued.items() if value]
    words += _variable_options(request.env, "--")
    words += _variable_options(request.against_env, "--against-")
    if request.thorough:
        words.append("--thorough")
    if not request.experiments:
        words.append("--no-experiments")
    words += [*request.access.words(remote.Docker, remote.Ssh), *more]
    words += request.against_workload.against_words() if request.against_workload else []
    words += request.workload.words() if request.workload else []
    return " ".join(words)


def comparing(
    first: Launch, second: Launch, kernels: Iterable[str], margin: float = DEFAULT_MARGIN
) -> str:
    """The command that times one build under two sets of variables."""
    words = ["buildcheck diagnose", shlex.quote(first.spec), "--against", shlex.quote(second.spec)]
    machine = first.machine
    if isinstance(first.workload, Program) and not first.workload.steering:
        words[1:] = first.workload.against_words()
    if machine.place and first.package_root:
        words += ["--inside", shlex.quote(str(machine.place))]
    own_python = first.python != machine.usual_python if machine.place else first.package_root
    if own_python and not first.original:
        words += ["--python", shlex.quote(first.python)]
    words += machine.options
    words += _variable_options(_effective(first), "--")
    words += _variable_options(_effective(second), "--against-")
    if first.on_gpu:
        words += ["--device", first.device]
    if margin != DEFAULT_MARGIN:
        words += ["--margin", f"{margin:g}"]
    if first.workload:
        return " ".join([*words, "--no-experiments", *first.workload.words()])
    return " ".join([*words, "--kernels", ",".join(kernels), "--no-experiments"])
