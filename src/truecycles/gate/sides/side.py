"""A side is a revision in an environment."""

from dataclasses import dataclass, field

from truecycles.errors import InputError
from truecycles.gate.sides.environments import Environment
from truecycles.gate.sides.trees import Tree
from truecycles.workers.protocol import last_output


class Unbuilt(InputError):
    """A revision could not be copied, built or installed."""


@dataclass(eq=False)
class GateSide:
    revision: str | None
    """As the user wrote it. None is the working tree."""
    tree: Tree
    environment: Environment
    installed: set[str] = field(default_factory=set)
    """With `--install`, the files of the project's wheel, from the environment's `site`."""
    aligned: bool = False
    """Whether its build aligned its functions."""

    @property
    def projects(self) -> set[str]:
        """The name of its wheel, if it has one."""
        return {path.partition("-")[0] for path in self.installed if path.endswith(".dist-info/METADATA")}


def check_step(status: int, step: str, tree: Tree) -> None:
    if status:
        raise Unbuilt(f"the {step} ended with status {status} {tree.label}:\n{last_output(tree.log)}")
