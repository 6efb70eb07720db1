"""Lists what another process has in memory, through /proc, without a signal or a pause."""
import collections
import os
import re

from ..core.hints import List, Optional
from ..core.protocol import text

Mapping = collections.namedtuple("Mapping", "low high modes offset path deleted")
DELETED = " (deleted)"


def of(pid):
    # type: (int) -> List[Mapping]
    """List a process's mappings: none if it has ended, or may not be read."""
    try:
        with open("/proc/%d/maps" % pid, "rb") as stream:
            rows = [text(line).rstrip("\n").split(None, 5) + [""] for line in stream]
    except EnvironmentError:
        return []
    found = []
    for row in rows:
        low, high = [int(address, 16) for address in row[0].split("-")]
        deleted = row[5].endswith(DELETED)
        path = row[5][:-len(DELETED)] if deleted else row[5]
        found.append(Mapping(low, high, row[1], int(row[2], 16), path, deleted))
    return found


def libmxnet(pid):
    # type: (int) -> Optional[Mapping]
    """Find MXNet's mapping, preferring the library to a binding such as libmxnet-scala.so."""
    found = [row for row in of(pid) if re.match(r"libmxnet.*\.so", os.path.basename(row.path))]
    found.sort(key=lambda row: not os.path.basename(row.path).startswith("libmxnet.so"))
    return found[0] if found else None
