"""Targets without a sampler."""

from truecycles.options import Options
from truecycles.targets.making import make_target, parse_targets
from truecycles.targets.workspace import Workspace


def target_of(code, setup=None, fresh=None, /, **names):
    workspace = Workspace(names)
    workspace.set_up(setup)
    return make_target(parse_targets([code])[0], workspace, Options(fresh=fresh))


def run(call):
    return call.function(*call.arguments)
