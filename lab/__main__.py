"""Runs truecycles on emulated platforms, installing what each needs. Everything lands in build/lab."""

import argparse
import os
import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from lab import foreign, host
from lab.debian import debian
from lab.guest import boot

PYTEST = "python3 -m pytest -q -ra --tb=short --import-mode=importlib -p no:cacheprovider"

# Each instruction takes 2 ns on a 1 GHz cycle counter, so every count is known exactly.
EXACT_COUNTS = ("-icount", "shift=1")

MODELS = {
    "amd64": [
        "qemu64",
        "core2duo",
        "Nehalem",
        "Haswell",
        "Haswell,-rdtscp",
        "Haswell,-xsave",
        "Skylake-Server",
        "Opteron_G3",
        "EPYC-Rome",
        "max",
    ],
    "arm64": ["cortex-a53", "neoverse-n1", "max,pauth=off"],
}


def arm_guest() -> bool:
    """a real kernel's perf on an emulated Arm PMU, then with the PMU off"""
    system = debian("arm64")
    with_pmu = f"{PYTEST} checks/test_arm_pmu.py tests/counters/perf/test_counting.py"
    return all(
        [
            boot(system, "neoverse-n1,pmu=on", with_pmu, *EXACT_COUNTS),
            boot(system, "neoverse-n1,pmu=off", f"{PYTEST} checks/test_no_pmu.py"),
        ]
    )


def x86_guest() -> bool:
    """the msr driver, its permissions, and counters that never advance"""
    checks = f"{PYTEST} checks/test_x86_msr.py checks/test_no_pmu.py"
    return boot(debian("amd64"), "Nehalem", checks, "-smp", "2")


def qemu_user() -> bool:
    """every public call on old and odd processors"""
    host.install("qemu-user")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    def survives(architecture: str, model: str) -> bool:
        system = debian(architecture)
        qemu = ["timeout", "600", f"qemu-{system.machine}", "-L", system.root, "-cpu", model]
        done = subprocess.run(
            [*qemu, system.root / "usr/bin/python3", "-s", "checks/every_call.py"],
            cwd=system.work,
            env={"PATH": os.defpath, "PYTHONPATH": str(system.work)},
            capture_output=True,
            text=True,
        )
        failure = f"{done.stderr}status {done.returncode}\n" if done.returncode else ""
        print(f"{system.machine} {model}: {done.stdout}{failure}", end="", flush=True)
        return done.returncode == 0

    for architecture in MODELS:  # built before the threads start
        _ = debian(architecture).root, debian(architecture).work
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        runs = [pool.submit(survives, name, model) for name, models in MODELS.items() for model in models]
    return all(run.result() for run in runs)


def wine() -> bool | None:
    """every public call on Windows CPython, built with mingw-w64"""
    return foreign.wine()


def macos() -> bool:
    """compile and link for both kinds of Mac"""
    return foreign.macos()


def msvc() -> bool:
    """compile the branches that MSVC takes, with clang"""
    return foreign.msvc()


ROUTES = {
    route.__name__.replace("_", "-"): route for route in (arm_guest, x86_guest, qemu_user, wine, macos, msvc)
}


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="lab/run",
        description=__doc__,
        epilog="routes:\n" + "\n".join(f"  {name:11}{route.__doc__}" for name, route in ROUTES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("routes", nargs="*", metavar="ROUTE", help="default: all")
    names = parser.parse_args().routes or list(ROUTES)
    if unknown := [name for name in names if name not in ROUTES]:
        parser.error(f"unknown route {unknown[0]!r}; choose from {', '.join(ROUTES)}")
    outcomes = {}
    for name in names:
        print(f"== {name}: {ROUTES[name].__doc__}", flush=True)
        try:
            outcomes[name] = {True: "ok", False: "FAILED", None: "skipped"}[ROUTES[name]()]
        except host.LabError as error:
            print(error)
            outcomes[name] = "FAILED"
    print("== " + ", ".join(f"{name} {outcome}" for name, outcome in outcomes.items()))
    return int("FAILED" in outcomes.values())


if __name__ == "__main__":
    sys.exit(main())
