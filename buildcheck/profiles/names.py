"""What a name in a profile stands for, in any version."""

import re
from dataclasses import dataclass
from functools import cache

from buildcheck.model.operators import Phase

# The engine's own chores. How often they run says nothing of how much work was done.
CHORES = frozenset(
    "DeleteVariable DeleteOperator SetupExec WaitForVar Reorder Reorder2Default SetValueOp "
    "MKLDNNDataReorder DNNLDataReorder ResourceParallelRandomSetSeed".split()
)
LONGEST = 127  # the profiler cuts a name off here; 1.1 at 31
_UNLISTED_BULKS = ("ImperativeBulk", "Bulk Execution")
_ATTRIBUTES = re.compile(r"\{[^}]*(?:\}|$)|(?:in|out): \[.*")
_BACKWARD = re.compile(r"^_backward_|(?<=.)_backward(?=_|$)")
_DECORATION = re.compile(r"^_*(?:np[ix]?_|contrib_)?(?:elemwise_|broadcast_(?!to|like|axis))?|_v1$")
_RENAMED = {
    "plus": "add",
    "plus_scalar": "add_scalar",
    "minus": "sub",
    "subtract": "sub",
    "minus_scalar": "sub_scalar",
    "subtract_scalar": "sub_scalar",
    "multiply": "mul",
    "multiply_scalar": "mul_scalar",
    "true_divide": "div",
    "true_divide_scalar": "div_scalar",
    "concatenate": "concat",
    "slicechannel": "split",
    "split_v2": "split",
    "swapaxes": "swapaxis",
    "elementwisesum": "add_n",
    "cudnnbatchnorm": "batchnorm",
    "sample_uniform": "uniform",
    "random_uniform": "uniform",
    "sample_normal": "normal",
    "random_normal": "normal",
    "multi_sgd_update": "sgd_update",
    "multi_sgd_mom_update": "sgd_mom_update",
    "multi_mp_sgd_update": "mp_sgd_update",
    "multi_mp_sgd_mom_update": "mp_sgd_mom_update",
}
_ACTIVATIONS = ("activation", "relu", "sigmoid", "tanh", "leakyrelu", "clip")
_POINTWISE = (
    *_ACTIVATIONS,
    *"add sub mul div add_scalar sub_scalar mul_scalar div_scalar add_n exp log sqrt square abs "
    "negative cast reshape flatten expand_dims slice slice_axis".split(),
)
# A fused operator: the one that it replaces, and those that it may have absorbed.
_FUSED = {
    "sg_conv": ("Convolution", ("batchnorm", "add", *_ACTIVATIONS)),
    "sg_fully_connected": ("FullyConnected", ("add", "sqrt", "square", "exp", *_ACTIVATIONS)),
    "sg_batch_dot": ("batch_dot", ()),
    "sg_batch_norm": ("BatchNorm", ("activation", "relu")),
    "batchnormwithrelu": ("BatchNorm", ("activation", "relu")),
    "sg_selfatt_qk": ("_contrib_interleaved_matmul_selfatt_qk", ()),
    "sg_selfatt_valatt": ("_contrib_interleaved_matmul_selfatt_valatt", ()),
    "fusedop": ("_FusedOp", _POINTWISE),
}


@dataclass(frozen=True)
class Operator:
    key: str  # the same in every version
    title: str
    phase: Phase
    absorbs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Bulk:
    """Operators that the engine ran, and timed, as one."""

    members: tuple[Operator, ...]
    listed: bool  # whether those are all of them
    phase: Phase

    def may_hold(self, key: str, phase: Phase) -> bool:
        if any(m.phase == phase and key in (m.key, *m.absorbs) for m in self.members):
            return True
        return not self.listed and self.phase in (phase, "both")


def _key(title: str) -> str:
    plain = re.sub("mkldnn_|onednn_", "", _DECORATION.sub("", title).lower())
    return _RENAMED.get(plain, plain)


def _operator(name: str) -> Operator:
    title, backward = _BACKWARD.subn("", name, count=1)
    phase: Phase = "backward" if backward else "forward"
    key = _key(title)
    if key in _FUSED:
        title, absorbs = _FUSED[key]
        return Operator(_key(title), title, phase, absorbs)
    return Operator(key, title, phase)


@cache
def parse(name: str) -> Operator | Bulk:
    if name in _UNLISTED_BULKS:
        return Bulk((), False, "both")
    plain = _ATTRIBUTES.sub("", name).strip() or name
    listed = plain.endswith("]") or not (plain.startswith("[") or len(name) >= LONGEST)
    parts = plain.strip("[]").split(",")
    whole = parts if listed or name.rfind("{") > name.rfind("}") else parts[:-1]
    members = tuple(_operator(part.strip()) for part in whole if part.strip())
    if listed and len(members) == 1:
        return members[0]
    if not members and not plain.startswith("["):
        return _operator(plain)
    backward = any(member.phase == "backward" for member in members)
    return Bulk(members, listed, "backward" if backward else "forward")
