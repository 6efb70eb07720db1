"""The machine that a build runs on, as lines and tables."""

from os.path import basename

from buildcheck import wording
from buildcheck.model.facts import Host, Snapshot
from buildcheck.model.gpu import Gpu, Gpus
from buildcheck.model.pasted import Paste
from buildcheck.render.tables import Row, Table, labelled

VISIBILITY = {True: "", False: "hidden", None: "perhaps hidden"}


def _machine(host: Host) -> str:
    parts = [
        host.cpu_model or host.machine,
        f"{host.usable_cpus} of {wording.count(host.logical_cpus, 'CPU')} usable",
        wording.count(host.physical_cores, "physical core") if host.physical_cores else "",
        f"cgroup quota {host.cpu_quota:g}" if host.cpu_quota else "",
        wording.size(min(filter(None, [host.memory_bytes, host.memory_limit_bytes]), default=0)),
        f"load {host.load_average:.1f}",
    ]
    return ", ".join(filter(None, parts))


def _pasted_machine(paste: Paste) -> str:
    cpus = wording.count(paste.logical_cpus, "CPU") if paste.logical_cpus else ""
    if paste.cpus and paste.cpus.usable_cpus != paste.logical_cpus:
        usable = paste.cpus.usable_cpus
        cpus = f"{usable} of {cpus} usable" if cpus else wording.count(usable, "usable CPU")
    system = " ".join(filter(None, [paste.system, paste.release]))
    return ", ".join(filter(None, [paste.cpu_model, cpus, system or paste.platform]))


def _gpu(gpu: Gpu) -> str:
    capability = f"compute {gpu.capability}" if gpu.capability else ""
    about = [capability, wording.size(gpu.memory_bytes), VISIBILITY[gpu.visible]]
    return f"{gpu.name} ({', '.join(filter(None, about))})" if any(about) else gpu.name


def _gpus(gpus: Gpus) -> str:
    devices = list(map(_gpu, gpus.devices))
    parts = [
        f"{devices.count(device)} x {device}" if devices.count(device) > 1 else device
        for device in dict.fromkeys(devices)
    ] or ["none seen" if gpus.problem or gpus.driver else "none"]
    driver = f"driver {gpus.driver}" if gpus.driver else ""
    cuda = f"runs CUDA up to {gpus.cuda_version}" if gpus.cuda_version else ""
    return "; ".join(filter(None, [*parts, driver, cuda, gpus.problem]))


def overview(build: Snapshot) -> list[tuple[str, str]]:
    shown = (
        name if value is None else f"{name}={value}" for name, value in build.variables.items()
    )
    sources = (f"{name} by {source.title}" for name, source in build.variable_sources.items())
    lines = [
        ("Read from", wording.listing(build.pasted.kinds) if build.pasted else ""),
        ("Machine", _machine(build.host) if build.host else ""),
        ("Machine", _pasted_machine(build.pasted) if build.pasted else ""),
        ("CUDA libs", ", ".join(map(basename, build.cuda_libraries))),
        ("GPUs", _gpus(build.gpus) if build.gpus else ""),
        ("GPU asked", f"compute {build.gpu_arch} (--gpu-arch)" if build.gpu_arch else ""),
        # A paste that shows no variable does not show that none is set.
        ("Variables", " ".join(shown) or ("none that bear on speed" if build.host else "")),
        ("Changed", "; ".join(sources)),
    ]
    return [(label, text) for label, text in lines if text]


def system(title: str, build: Snapshot, with_overview: bool) -> Table:
    rows = [Row(line) for line in overview(build)] if with_overview else []
    if host := build.host:
        values = {
            "System": f"{host.system} {host.release} {host.machine}",
            "Distribution": host.distribution,
            "Kernel build": host.kernel_build,
            "C library": host.libc,
            "Host": host.name,
            "User": (host.user, host.home),
        }
        rows += labelled(title, values).rows
    elif build.pasted:
        values = {"Platform": build.pasted.platform, "Distribution": build.pasted.distribution}
        rows += labelled(title, values).rows
    return Table(title, rows)


def processor(title: str, build: Snapshot) -> Table:
    cpu = build.host or build.pasted
    return labelled(title, cpu and {**cpu.cpu_details, "Flags": " ".join(cpu.cpu_flags)})
