"""Push and pull through MXNet's parameter server."""
from .kernel import Kernel, Unsupported


def kernel(scratch):
    # type: (str) -> Kernel
    raise Unsupported("not written yet")
