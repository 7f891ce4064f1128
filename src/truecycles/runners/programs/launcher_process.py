"""The processes that start, time and end programs. A script for `python -I -S`; see `launcher`.

It forks at once. The child runs programs, and is small because Linux starts a program's peak memory at
its parent's. The parent waits for the lifeline to close, however that happens, and then ends everything.
"""

import ctypes
import marshal
import os
import resource
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal  # without the enums, which are a third of this process's start

_PR_SET_CHILD_SUBREAPER = 36
_LINUX = sys.platform == "linux"
_GRACE_SECONDS = 1.0
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024
_WANTS_TERMINAL = (signal.SIGTTIN, signal.SIGTTOU)
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)


def main(errors: str, requests: int, replies: int, lifeline: int) -> None:
    for descriptor in requests, replies, lifeline:
        os.set_inheritable(descriptor, False)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if ignored, children leave no status
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # a script may `kill 0`
    _adopt_orphans()
    if server := os.fork():
        os.close(requests)
        os.close(replies)
        os.read(lifeline, 1)
        _end_group(server)
        _end_orphans()
        if os.path.exists(errors):  # a command may have emptied the folder
            os.remove(errors)
    else:
        os.setpgid(0, 0)
        _adopt_orphans()
        _serve(requests, replies)


def _serve(requests: int, replies: int) -> None:
    with open(requests, "rb") as incoming:
        try:
            os.write(replies, marshal.dumps(os.getpid()))
            while True:
                os.write(replies, marshal.dumps(_answer(*marshal.load(incoming))))
        except (EOFError, BrokenPipeError):
            return


def _answer(
    environment: dict[bytes, bytes],
    path: str,
    argv: list[str],
    streams: list[tuple[int, str, int]],
    relayed: bool,
) -> tuple[float | str | None, ...]:
    """The fields of `launcher.Outcome`, or the arguments of an OSError."""
    actions = []
    try:
        for stream, file, flags in streams:
            actions.append((os.POSIX_SPAWN_DUP2, os.open(file, flags, 0o666), stream))
        return (_relay if relayed else _run)(path, argv, environment, actions)
    except OSError as error:
        return error.errno, error.strerror, error.filename
    finally:
        for _, descriptor, _ in actions:
            os.close(descriptor)


def _run(
    path: str, argv: list[str], environment: dict[bytes, bytes], actions: list[tuple[int, int, int]]
) -> tuple[float | str | None, ...]:
    crowded = _reap([])
    usages = []
    started = time.perf_counter_ns()
    program = os.posix_spawn(
        path, argv, environment, file_actions=actions, setsigmask=(), setsigdef=_IGNORED_BY_PYTHON
    )
    before = _schedstat("self")[1]
    while True:
        # An ended process has its figures in /proc until it is collected.
        seen = os.waitid(os.P_ALL, 0, os.WEXITED | os.WSTOPPED | os.WNOWAIT) if _LINUX else None
        ended = time.perf_counter_ns()
        own, delay = _schedstat(program) if seen and seen.si_pid == program else (0, 0)
        child, status, usage = os.wait4(seen.si_pid if seen else -1, os.WUNTRACED)
        ended = ended if seen else time.perf_counter_ns()
        if not os.WIFSTOPPED(status):
            usages.append(usage)
            if child == program:
                code = os.waitstatus_to_exitcode(status)
                break
        elif os.WSTOPSIG(status) in _WANTS_TERMINAL:
            code = None
            break
    # This process may also have been kept from seeing that it had ended.
    late = max(0.0, min(_schedstat("self")[1] - before, (ended - started) / 1e9 - own - delay))
    left_running = _reap(usages) and not crowded
    own_size = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return (
        code,
        (ended - started) / 1e9,
        sum(usage.ru_utime for usage in usages),
        sum(usage.ru_stime for usage in usages),
        max((usage.ru_maxrss for usage in usages), default=0) * _RSS_UNIT,
        0 if sys.platform == "darwin" else own_size * _RSS_UNIT,
        left_running,
        # Waiting behind its own threads and children is its own cost.
        late + max(0.0, delay - max(0.0, sum(usage.ru_utime + usage.ru_stime for usage in usages) - own)),
        own,
    )


def _schedstat(pid: int | str) -> tuple[float, float]:
    """The seconds that its first thread ran, and that it was ready to run but had no CPU."""
    try:
        with open(f"/proc/{pid}/schedstat", "rb") as file:
            ran, delay, _ = file.read().split()
    except OSError:
        return 0, 0
    return int(ran) / 1e9, int(delay) / 1e9


def _relay(
    path: str, argv: list[str], environment: dict[bytes, bytes], actions: list[tuple[int, int, int]]
) -> tuple[float | str | None, ...]:
    """Run `setsid`, which as a group's leader forks and exits. Only its orphan's status and size are kept."""
    relay = os.posix_spawn(
        path,
        argv,
        environment,
        file_actions=actions,
        setsigmask=(),
        setsigdef=_IGNORED_BY_PYTHON,
        setpgroup=0,
    )
    os.waitpid(relay, 0)
    code = peak = 0
    try:
        while True:
            _, status, usage = os.wait4(-1, 0)
            code, peak = os.waitstatus_to_exitcode(status), max(peak, usage.ru_maxrss * _RSS_UNIT)
    except ChildProcessError:
        return code, 0, 0, 0, peak, 0, False, 0, 0


def _reap(usages: list[resource.struct_rusage]) -> bool:
    """Collect the children that have ended. True if others still run."""
    try:
        while (ended := os.wait4(-1, os.WNOHANG))[0]:
            usages.append(ended[2])
    except ChildProcessError:
        return False
    return True


def _adopt_orphans() -> None:
    if _LINUX:
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def _end_group(server: int) -> None:
    """Ask first, so that programs can remove their temporary files."""
    deadline = time.monotonic() + _GRACE_SECONDS
    _signal(-server, signal.SIGTERM)
    _signal(-server, signal.SIGCONT)
    while _reap([]) and _signal(-server, 0) and time.monotonic() < deadline:
        time.sleep(0.002)
    _signal(-server, signal.SIGKILL)


def _end_orphans() -> None:
    """Those that left the group. Each one killed hands its own children to this process."""
    while _reap([]) and (killed := [child for child in _children() if _signal(child, signal.SIGKILL)]):
        for child in killed:
            os.waitpid(child, 0)


def _children() -> list[int]:
    children = []
    for name in filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc") else ()):
        try:
            with open(f"/proc/{name}/stat", "rb") as stat:
                if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                    children.append(int(name))
        except (OSError, IndexError):  # it has just ended
            continue
    return children


def _signal(target: int, number: int) -> bool:
    try:
        os.kill(target, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
