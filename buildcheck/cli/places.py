"""The options for targets in containers and on other hosts."""

import argparse
import os
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from buildcheck.targets.machines.remote import Access


def matching(pattern: str, example: str) -> Callable[[str], str]:
    def checked(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise argparse.ArgumentTypeError(f"write it as in {example}")
        return text

    return checked


def add(parser: argparse.ArgumentParser) -> "argparse._ArgumentGroup":
    group = parser.add_argument_group("containers and other hosts")
    for option, metavar, pattern, example, purpose in (
        ("--cpus", "N", r"(?=.*[1-9])[0-9]{0,4}\.?[0-9]{1,3}", "2 or 1.5", "a quota of CPUs"),
        ("--cpuset", "LIST", r"[0-9]+(-[0-9]+)?(,[0-9]+(-[0-9]+)?)*", "0-3,8", "only these CPUs"),
        ("--memory", "SIZE", r"[1-9][0-9]{0,8}[mgMG]", "512m or 4g", "this much memory"),
        ("--gpus", "WHICH", r"all|[1-9][0-9]?|device=[\w:,-]+", "all, 1 or device=0", "these GPUs"),
    ):
        shape = matching(pattern, example)
        group.add_argument(option, type=shape, metavar=metavar, help=f"give containers {purpose}")
    group.add_argument("--mount", action="append", default=[], metavar="PATH[:INSIDE][:rw]",
                       help="show containers a file or folder, read-only without :rw")  # fmt: skip
    group.add_argument("--pull", action="store_true", help="download an image that is missing")
    group.add_argument("--ssh-config", metavar="FILE", help="for ssh, in place of ~/.ssh/config")
    return group


def access_from(options: argparse.Namespace) -> "Access":
    from buildcheck.targets.machines.remote import Access, parse_mount

    return Access(
        cpus=float(options.cpus) if options.cpus else None,
        cpuset=options.cpuset,
        memory=options.memory,
        gpus=options.gpus,
        mounts=tuple(map(parse_mount, options.mount)),
        pull=options.pull,
        ssh_config=options.ssh_config and os.path.expanduser(options.ssh_config),
    )
