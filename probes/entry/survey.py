"""Gathers every raw fact about one MXNet, in one go, so that nothing needs asking afterwards."""
import contextlib
import hashlib
import json
import os
import re
import signal

from ..core import environment, files, host
from ..core.hints import Any, Dict, Iterator, List, Optional
from ..core.protocol import argv, native
from ..mx import layout
from ..mx.strays import WOULD_RUN
from ..native import binaries, instructions

GEMM_SECONDS = 0.04
BRIDGEABLE = r"module 'numpy' has no|removed in the NumPy|No module named .distutils"
HOLDERS = ("cblas", "blas", "opencv", "imdecode", "jpeg")


class Stopped(Exception):
    """A worker gave no answer."""

    def __init__(self, reply):
        # type: (Dict[str, Any]) -> None
        self.reply = reply


class Asker(object):
    """Asks one worker one thing after another."""

    def __init__(self, agent, plan):
        # type: (Any, Dict[str, Any]) -> None
        self.agent, self.timeout = agent, plan["timeout"]
        command = argv(plan["python"], plan.get("options", ()))
        self.pid = agent.spawn(command, plan["env"], changes=plan.get("changes"),
                               protect_as=plan.get("protect_as"), cached=plan.get("cached", ()))
        self.log = ""

    def __call__(self, op, **args):
        # type: (str, **Any) -> Any
        reply = self.agent.ask([[self.pid, {"op": op, "args": args}]], self.timeout)[0]
        self.log = reply["log"]
        if "value" not in reply:
            raise Stopped(reply)
        return reply["value"]

    def close(self):
        # type: () -> None
        self.agent.end(self.pid)


@contextlib.contextmanager
def asking(agent, plan):
    # type: (Any, Dict[str, Any]) -> Iterator[Asker]
    with contextlib.closing(Asker(agent, plan)) as ask:
        yield ask


def describe_loaded(ask, plan, library, run):
    # type: (Asker, Dict[str, Any], str, Dict[str, Any]) -> None
    run["process"] = ask("process", path=library)
    binary = binaries.describe(library, plan["needles"][:1], [])
    if binary and not any(binary["strings"].values()):  # it is packed
        run["unpacked_strings"] = ask(
            "scan_memory", path=library, length=binary["image_size"], needles=plan["needles"])


def check_kernels(ask, plan, scratch, run):
    # type: (Asker, Dict[str, Any], str, Dict[str, Any]) -> None
    checks = run["checks"] = {}
    try:
        for name in plan["checks"]:
            checks[name] = {"value": ask("prepare", name=name, scratch=scratch, verify=True)}
            run["kernel_log"] = run.get("kernel_log", "") + ask.log
        name = "gemm-large"
        run["gemm_threads"] = ask("exercise", name=name, scratch=scratch, seconds=GEMM_SECONDS)
    except Stopped as stopped:  # even a plain error can leave MXNet's engine poisoned
        checks[name] = stopped.reply


def import_mxnet(agent, plan, bridged, trap=False):
    # type: (Any, Dict[str, Any], bool, bool) -> Dict[str, Any]
    run = {"bridged": bridged}  # type: Dict[str, Any]
    with asking(agent, plan) as ask:
        try:
            if trap:
                ask("trap_illegal_instruction")
            run["located"] = ask("locate", package_root=plan["package_root"],
                                 fallbacks=plan["fallbacks"])
            if run["located"]["package"]:
                run["strays"] = ask("expose_strays", pass_over=plan.get("pass_over", []),
                                    protected=ask.pid in agent.layers)
                run["numpy_version"] = ask("load_numpy")
                run["loaded"] = ask("load", library=plan["library"], bridged=bridged,
                                    cached=plan["cached"], quickly=plan.get("quickly", False))
                run["import_log"] = ask.log
                run["passed_over"] = ask("conclude_strays")
                describe_loaded(ask, plan, run["loaded"]["library"], run)
                check_kernels(ask, plan, agent.scratch, run)
        except Stopped as stopped:
            run["stopped"] = stopped.reply
    return run


def fault(run, plan):
    # type: (Dict[str, Any], Dict[str, Any]) -> Dict[str, Any]
    """Return the reply that ended the import or the first, trivial kernel, or else {}."""
    first = run.get("checks", {}).get(plan["checks"][0], {})
    return run.get("stopped") or ({} if "value" in first else first)


def endings(run):
    # type: (Dict[str, Any]) -> List[Dict[str, Any]]
    return [run.get("stopped", {})] + list(run.get("checks", {}).values())


def without_binding(agent, plan, library):
    # type: (Any, Dict[str, Any], str) -> Dict[str, Any]
    """Ask the library through ctypes, with no NumPy and no Python package."""
    run = {}  # type: Dict[str, Any]
    with asking(agent, plan) as ask:
        try:
            run["library_version"] = ask("library_version", path=library)
            run["import_log"] = ask.log
            describe_loaded(ask, plan, library, run)
        except Stopped:
            pass
    return run


def aside(agent, plan, op, **args):
    # type: (Any, Dict[str, Any], str, **Any) -> Any
    """Ask a new worker, which holds no MXNet, one thing. Return None if it fails."""
    with asking(agent, plan) as ask:
        try:
            return ask(op, **args)
        except Stopped:
            return None


def illegal_instruction(agent, plan, bridged):
    # type: (Any, Dict[str, Any], bool) -> Dict[str, Any]
    logs = [reply.get("log", "") for reply in endings(import_mxnet(agent, plan, bridged, True))]
    found = re.search(instructions.MARK + "(.*)", "\n".join(logs))
    return dict(json.loads(found.group(1)) if found else {},
                offered=aside(agent, plan, "instruction_sets"))


def related_files(library, needed, process):
    # type: (str, List[str], Dict[str, Any]) -> List[str]
    """List the other libraries whose bytes tell which BLAS, OpenCV and JPEG codec are in use."""
    owners = process.get("owners", {})
    beside = [os.path.join(os.path.dirname(library), native(name))
              for name in needed if re.search("blas|mklml", name)]
    paths = [native(owners[role]) for role in HOLDERS if role in owners]
    return sorted(set(paths + [path for path in beside if os.path.isfile(path)]) - set([library]))


def examine_library(agent, plan, found, run):
    # type: (Any, Dict[str, Any], Dict[str, Any], Dict[str, Any]) -> None
    library = native(found["layout"]["library"]["path"])
    failure = fault(run, plan)
    if "process" not in run and "timeout" not in failure:
        run.update(without_binding(agent, plan, library))
    if "process" not in run:
        found["resolved"] = aside(agent, plan, "resolve", library=library, with_symbols=True)
    own = binaries.describe(library, plan["needles"], plan["symbols"])
    others = related_files(library, own["needed"], run.get("process", {})) if own else []
    described = [binaries.describe(path, plan["needles"], plan["symbols"]) for path in others]
    found["binaries"] = [binary for binary in [own] + described if binary]
    if found["layout"]["library"]["size"] in plan["official_sizes"]:
        found["sha256"] = files.sha256(library)


def host_mark():
    # type: () -> Optional[str]
    """Identify the host by its kernel's boot, which its containers share."""
    boot = host.contents("/proc/sys/kernel/random/boot_id")
    return hashlib.sha256(boot.encode("ascii")).hexdigest()[:12] if boot else None


def changed(plan, changes):
    # type: (Dict[str, Any], Dict[str, Any]) -> Dict[str, Any]
    env = dict(item for item in dict(plan["env"], **changes).items() if item[1] is not None)
    return dict(plan, env=env, changes=dict(plan["changes"], **changes))


def describe_python(agent, plan):
    # type: (Any, Dict[str, Any]) -> Any
    """Describe the Python, and the source of each variable that the worker was not given."""
    python = aside(agent, plan, "python_details")
    if not python:
        return None
    set_by = python["set_by"]
    if agent.for_wrappers and agent.for_wrappers.is_temporary(python["environ"].get("TMPDIR", "")):
        del python["environ"]["TMPDIR"]  # we set it, and no wrapper did
        python["environ"].update(item for item in plan["env"].items() if item[0] == "TMPDIR")
    if set(set_by) - set(plan["changes"]) - set(["LC_CTYPE"]):  # Python sets that one by itself
        traced = aside(agent, dict(plan, options=["-S"]), "trace_start_up") or {}
        set_by.update(item for item in traced.items() if item[0] in set_by)
    for name in environment.differences(plan["env"], python["environ"]):
        set_by.setdefault(name, {"by": "wrapper", "path": plan["python"]})
    return python


def try_import(agent, plan):
    # type: (Any, Dict[str, Any]) -> Dict[str, Any]
    """Import MXNet as it is, and again with the bridge if that may help."""
    run = import_mxnet(agent, plan, plan["bridged"])
    if "error" in fault(run, plan) and not plan["bridged"]:
        bridged = import_mxnet(agent, plan, True)
        if not fault(bridged, plan) or re.search(BRIDGEABLE, fault(run, plan)["error"]):
            return {"run": bridged, "unbridged": fault(run, plan)}
    return {"run": run}


def find_cure(agent, plan, failed, environ):
    # type: (Any, Dict[str, Any], Dict[str, Any], Dict[str, str]) -> Dict[str, Any]
    """Import again without the stray files or Python's switches that may break the import."""
    def without(strays, switches):
        # type: (List[str], List[str]) -> Dict[str, Any]
        tried = try_import(agent, dict(changed(plan, dict.fromkeys(switches)), pass_over=strays))
        if "loaded" not in tried["run"] or fault(tried["run"], plan):
            return {}
        return dict(tried, cure={"stopped": fault(failed, plan), "variables": switches,
                                 "strays": tried["run"]["passed_over"]})

    strays = sorted(failed.get("strays", {}))
    switches = [name for name in plan["python_switches"] if environ.get(name)]
    best = without(strays, switches) if strays or switches else {}
    if not best:
        return {}
    # Keep only what the cure cannot do without.
    strays = [name for name in strays if failed["strays"][name] in best["cure"]["strays"]]
    for name in strays + switches:
        fewer = [[other for other in names if other != name] for names in (strays, switches)]
        cured = without(*fewer) if any(fewer) else {}
        if cured:
            best, (strays, switches) = cured, fewer
    return best if strays or switches else {}


def take(agent, plan):
    # type: (Any, Dict[str, Any]) -> Dict[str, Any]
    found = {"host": host.describe(host.chosen_cpus(plan["env"])),
             "python": describe_python(agent, plan),
             "nvml": aside(agent, plan, "nvml"), "host_mark": host_mark()}  # type: Dict[str, Any]
    if plan.get("without_mxnet"):
        return dict(found, run={"bridged": False})
    environ = found["python"]["environ"] if found["python"] else plan["env"]
    plan = changed(plan, plan["talkative"])
    tried = try_import(agent, plan)
    if any(reply.get("exit") == WOULD_RUN for reply in endings(tried["run"])):
        names = sorted(map(os.path.basename, tried["run"].get("strays", {}).values()))
        title = "the import, which runs your %s," % " or ".join(names)
        plan["protect_as"] = found["protect_as"] = title
        tried = try_import(agent, plan)
    if fault(tried["run"], plan) and "timeout" not in fault(tried["run"], plan):
        tried = find_cure(agent, plan, tried["run"], environ) or tried
    found.update(tried)
    run = found["run"]
    if any(reply.get("exit") in (-signal.SIGILL, 128 + signal.SIGILL) for reply in endings(run)):
        found["illegal"] = illegal_instruction(agent, plan, run["bridged"])
    loaded, located = run.get("loaded", {}), run.get("located", {})
    package = loaded.get("package") or located.get("package") or located.get("emptied")
    if package:
        library = plan["library"] or loaded.get("library")
        found["layout"] = layout.describe(package, library, environ)
        if found["layout"]["library"]:
            examine_library(agent, plan, found, run)
    return found
