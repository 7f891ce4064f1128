"""Starts `python -m MODULE` as a fork of a process that has done its imports, which are most of a short run.

A command whose start-up could go otherwise, as with another Python or a sitecustomize, starts as usual.
All forks have one hash seed and the same addresses, and pytest and truecycles even in another environment.
"""

import gc
import os
import pickle
import runpy
import signal
import site
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

_MESSAGE_BYTES = 1 << 17
_OWN_TO_EACH = {"PYTHONPATH", "PYTHONHASHSEED", "PYTHONDONTWRITEBYTECODE"}
_INHERITED_PATH = os.environ.get("PYTHONPATH", "")
_WORKERS = [f"truecycles.gate.suites.{kind}.worker" for kind in ("pytest", "c", "programs", "pyperf")]
_WORKERS += ["truecycles.runners.workers.statements"]
_PLUGIN = [
    f"truecycles.pytest_plugin.{name}" for name in ("session", "fixture", "summary", "asv", "codspeed")
]
_LATER_IMPORTS = {"pytest": _PLUGIN, "truecycles.gate.suites.pyperf.worker": ["pytest"]}

_servers = {}


class Fork:
    """As much of a Popen as its callers use."""

    def __init__(self, channel):
        self._channel, self.pid = channel, int(channel.recv(32))

    def poll(self):
        try:
            return self.wait(socket.MSG_DONTWAIT)
        except BlockingIOError:
            return None

    def wait(self, flags=0):
        return int(self._channel.recv(32, socket.MSG_PEEK | flags))

    def __del__(self):
        self._channel.close()


def start(command, *, stdout, stderr, env=os.environ, cwd=".", pass_fds=(), **_):
    """In a session of its own. Returns None if it has to start as usual."""
    if sys.platform != "linux" or "-m" not in command or not os.path.samefile(command[0], sys.executable):
        return None
    flags, (module, *arguments) = command[1 : (at := command.index("-m"))], command[at + 1 :]
    if module not in ("pytest", *_WORKERS):
        return None
    server, loaded = _server(flags, module, env)
    path = [*[os.path.abspath(cwd)] * ("-P" not in flags), *env.get("PYTHONPATH", "").split(os.pathsep)]
    own = [each for each in path if os.path.isdir(each) and each not in _INHERITED_PATH.split(os.pathsep)]
    # A link is a loan of what has been loaded.
    files = (file for folder in own for file in Path(folder).iterdir() if not file.is_symlink())
    if any(file.name.removesuffix(".py") in loaded for file in files):
        return None
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    request = (
        command[0],
        arguments,
        os.path.abspath(cwd),
        dict(env),
        list(filter(None, path)),
        [1, 2, *pass_fds],
    )
    descriptors = [theirs.fileno(), stdout.fileno() if stdout else 1, stderr.fileno(), *pass_fds]
    with theirs:
        socket.send_fds(server, [pickle.dumps(request)], descriptors)
    return Fork(ours)


def stop_servers():
    while _servers:
        _servers.popitem()[1][0].close()


def _server(flags, module, env):
    """With the top-level names that it has loaded, or looked for as it started."""
    read = {k: v for k, v in env.items() if k.startswith(("PYTHON", "LD_", "LC_")) and k not in _OWN_TO_EACH}
    if (key := (*flags, module, *sorted(read.items()))) not in _servers:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            command = [sys.executable, *flags, "-P", __file__, module]
            variables = {**env} | {"PYTHONPATH": _INHERITED_PATH, "PYTEST_ADDOPTS": ""}
            variables["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
            with tempfile.TemporaryFile() as log:
                subprocess.run(command, stdin=theirs, stdout=log, stderr=log, env=variables, check=True)
        _servers[key] = ours, {"sitecustomize", "usercustomize", *ours.recv(_MESSAGE_BYTES).decode().split()}
    return _servers[key]


def _preload(module):
    from truecycles.workers import child

    if "pytest" in module:
        _rehearse_pytest(["-p", "truecycles"] * (module in _WORKERS))
    if module in _WORKERS:
        child.calibrated_probe()
        child.this_machine()
        __import__(module)
        del sys.modules[module]
    for name in "resource", "sysconfig", *_LATER_IMPORTS.get(module, ()):
        __import__(name)


def _rehearse_pytest(plugins):
    """Most of a short session is a search for plugins and fixtures, so what the first one found is kept."""
    from importlib.metadata import PathDistribution

    import pytest
    from _pytest.fixtures import FixtureManager

    import truecycles.runners.session  # noqa: F401

    points, read = {}, PathDistribution.entry_points.fget
    bare, search = set(), FixtureManager.pytest_plugin_registered

    def entry_points(package):
        if (key := str(package._path)) not in points:
            points[key] = read(package)
        return points[key]

    def pytest_plugin_registered(self, plugin, plugin_name):
        if (holder := plugin if isinstance(plugin, type(sys)) else type(plugin)) not in bare:
            search(self, plugin, plugin_name)
            if not any("Fixture" in type(value).__name__ for value in vars(holder).values()):
                bare.add(holder)

    PathDistribution.entry_points = property(entry_points)
    FixtureManager.pytest_plugin_registered = pytest_plugin_registered
    with tempfile.TemporaryDirectory() as empty:
        pytest.main(["-qq", "--assert=plain", "-c", os.devnull, "--rootdir", empty, empty, *plugins])
    _load_pytests_plugins()


def _load_pytests_plugins():
    """For the first session of each fork, unless that turns one off."""
    from _pytest import config

    usual, ready = config.get_config, config.get_config()

    def first(args, plugins, **options):
        config.get_config = usual
        if any("no:" in word for word in args):
            return usual(args, plugins, **options)
        ready.invocation_params = ready.InvocationParams(args=args, plugins=plugins, dir=Path.cwd())
        return ready

    config.get_config = first


def _serve(module):
    """Returns in each fork, with its request. It leaves its parent, since some tests count children."""
    _preload(module)
    gc.collect()
    gc.freeze()
    requests = socket.socket(fileno=0)
    requests.send(" ".join({name.partition(".")[0] for name in sys.modules}).encode())
    if os.fork():
        os._exit(0)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        request, descriptors, *_ = socket.recv_fds(requests, _MESSAGE_BYTES, 16)
        if not request:
            os._exit(0)
        if not os.fork():
            requests.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            _watch(*descriptors)
            return descriptors[1:], *pickle.loads(request)
        for descriptor in descriptors:
            os.close(descriptor)


def _watch(channel, *others):
    """Fork again, and report the child's number and how it ends. Only the child returns."""
    if child := os.fork():
        try:
            for descriptor in others:
                os.close(descriptor)
            os.write(channel, b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        finally:
            os._exit(0)
    os.setsid()
    os.write(channel, b"%d" % os.getpid())
    os.close(channel)


def _enter_environment(python):
    sys.path[:] = [entry for entry in sys.path if entry not in site.getsitepackages()]
    sys.executable, sys.prefix = python, os.path.dirname(os.path.dirname(python))
    site.addsitedir(*site.getsitepackages([sys.prefix])[:1])


def _become(module, received, python, arguments, folder, variables, path, numbers):
    import fcntl

    aside = [fcntl.fcntl(each, fcntl.F_DUPFD, max(numbers) + 1) for each in received]
    for descriptor in received:
        os.close(descriptor)
    os.set_inheritable(os.open(os.devnull, os.O_RDONLY), True)
    for descriptor, number in zip(aside, numbers, strict=True):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    tempfile.tempdir = None
    if python != sys.executable:
        _enter_environment(python)
    sys.dont_write_bytecode = "-B" in sys.orig_argv or bool(variables.get("PYTHONDONTWRITEBYTECODE"))
    sys.argv[1:], sys.path[:] = arguments, dict.fromkeys([*path, *sys.path])
    runpy.run_module(module, run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    _become(sys.argv[1], *_serve(sys.argv[1]))
