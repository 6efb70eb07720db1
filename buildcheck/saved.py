"""Opens the results that buildcheck wrote."""

from pathlib import Path

import msgspec

from buildcheck.errors import TargetError
from buildcheck.model.results import Diagnosis


def load(path: Path) -> Diagnosis:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Diagnosis)
    except msgspec.MsgspecError as error:
        raise TargetError(f"{path} is no saved result ({error}); save it again") from error
