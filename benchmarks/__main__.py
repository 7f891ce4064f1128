"""Prints each figure beside its baseline and target. A section is a module with `figures(repeats)`."""

import argparse
import compileall
import sys
from importlib import import_module
from pathlib import Path

import truecycles

SECTIONS = [
    "reads",
    "accuracy",
    "verdicts",
    "rare",
    "queued",
    "workloads",
    "counters",
    "identify",
    "regions",
    "programs",
    "memory",
    "storage",
    "peers",
]
SLOW_SECTIONS = [
    "oracle",
    "oracle_peers",
    "oracle_gate",
    "promises",
    "hard_inputs",
    "intervals",
    "repeatable",
    "agreement",
    "jit",
    "together",
    "gate",
    "gate_suite",
    "gate_awkward",
    "gate_long",
    "bisecting",
    "explain",
    "simulated",
    "races",
    "instructions",
    "c_peers",
    "same_build",
    "c_programs",
]


def main() -> int:
    known = SECTIONS + SLOW_SECTIONS
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"all, or any of: {', '.join(known)}")
    parser.add_argument("--repeats", type=int, default=20, help="tries behind each 'n of 20' (default 20)")
    arguments = parser.parse_args()
    sections = known if arguments.sections == ["all"] else arguments.sections or SECTIONS
    if unknown := set(sections) - set(known):
        parser.error(f"unknown section: {', '.join(sorted(unknown))}")
    # Start-up figures assume bytecode on disk, as after any ordinary install.
    compileall.compile_dir(Path(truecycles.__file__).parent, quiet=1)
    missed = 0
    for section in sections:
        print(f"\n## {section}\n\n| Figure | Measured | Baseline | Target | Met |\n|---|---|---|---|---|")
        for row in import_module(f"benchmarks.{section}").figures(arguments.repeats):
            met = {True: "yes", False: "**no**", None: ""}[row.met]
            print(f"| {row.name} | {row.value} | {row.baseline} | {row.target} | {met} |", flush=True)
            missed += row.met is False
    return 1 if missed else 0


sys.exit(main())
