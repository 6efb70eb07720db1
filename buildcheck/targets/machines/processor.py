"""This machine's processor, where /proc/cpuinfo does not tell it, as on most ARM systems."""

from functools import cache
from typing import Any

from msgspec.structs import replace

from buildcheck.model.facts import Host


@cache
def _asked() -> dict[str, Any]:
    import cpuinfo

    return dict(cpuinfo.get_cpu_info())  # it takes about a second


def completed(host: Host) -> Host:
    if host.cpu_model and host.cpu_flags:
        return host
    return replace(
        host,
        cpu_model=host.cpu_model or _asked().get("brand_raw"),
        cpu_flags=host.cpu_flags or tuple(_asked().get("flags", ())),
    )
