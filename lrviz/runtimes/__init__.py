"""How a worker steps real objects. The libraries of one runtime share its worker process.

Only a worker imports `torch`, `tensorflow` and `jax` from here, through a library's runner.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Runtime:
    """A framework that schedulers run on."""

    name: str
    packages: tuple[str, ...]  # whose versions its curves depend on
    optimizers: str  # the package whose optimizers its exports build
    is_vectorised: bool  # then it traces a long run dozens of times faster


TORCH = Runtime("torch", ("torch",), optimizers="torch", is_vectorised=False)
TENSORFLOW = Runtime("tensorflow", ("tensorflow",), optimizers="keras", is_vectorised=True)
JAX = Runtime("jax", ("jax", "jaxlib"), optimizers="optax", is_vectorised=True)
