"""What the workers share that import the project and call it themselves."""

import os

import msgspec

from truecycles.gate.messages import Brief, Loaded
from truecycles.gate.sides.imports import OwnTree, watch_children
from truecycles.results.labels import encodable, plain

_MESSAGE_LENGTH = 2000


def enter_tree(brief: Brief) -> OwnTree:
    """From now on, this process and its children import the project from their own side."""
    brief.enter()
    tree = OwnTree(brief.root, brief.foreign, brief.environments)
    tree.install(brief.python_path)
    watch_children(tree, brief.children, brief.python_path)
    return tree


def newly_loaded(tree: OwnTree) -> Loaded:
    return msgspec.convert(plain(tree.news()), Loaded)


def failure_message(text: str, tree: OwnTree) -> str:
    """Its end, without the name of the copy in which it happened."""
    return encodable(text.replace(f"{tree.root}{os.sep}", "").strip()[-_MESSAGE_LENGTH:])
