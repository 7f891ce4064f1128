"""Instructions written as TC_BENCH blocks, against LLVM's scheduling model of this processor."""

import platform
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import truecycles as tc
from benchmarks.figures import Figure

LATENCIES = [
    "add %rbx, {r}",
    "rol $5, {r}",
    "imul %rbx, {r}",
    "crc32 %rbx, {r}",
    "popcnt {r}, {r}",
    "pdep %rbx, {r}, {r}",
    "vaddsd %xmm15, {x}, {x}",
    "vmulsd %xmm15, {x}, {x}",
    "vfmadd231sd %xmm15, %xmm14, {x}",
    "vaesenc %xmm15, {x}, {x}",
]
THROUGHPUTS = [LATENCIES[index] for index in (2, 6, 7, 8, 9)]
REGISTERS = {
    "r": ["rax", "rcx", "rdx", "rsi", *(f"r{number}" for number in range(8, 12))],
    "x": [f"xmm{number}" for number in range(12)],
}
COPIES = 48


def figures(repeats: int) -> Iterator[Figure]:
    if platform.machine() != "x86_64" or not shutil.which("llvm-mca"):
        yield Figure("Not run", "needs x86-64 and llvm-mca: apt-get install llvm")
        return
    cases = [("Latency", each, 1) for each in LATENCIES] + [("Throughput", each, 12) for each in THROUGHPUTS]
    bodies = [_body(instruction, chains) for _, instruction, chains in cases]
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "instructions.c")).write_text(_source(bodies))
        targets = tc.compile(file).values()
    for (kind, instruction, _), body, target in zip(cases, bodies, targets, strict=True):
        result, model = tc.bench(target, budget=1, cycles="estimated"), _modelled(body)
        cycles = result.cycles.median
        value = f"{cycles:.3f} cycles" + " on a shared core" * bool(result.shared_core)
        name = f"{kind} of {instruction.split()[0]}"
        yield Figure(name, value, f"{model:.2f} by llvm-mca", "within 2%", abs(cycles / model - 1) <= 0.02)


def _body(instruction: str, chains: int) -> list[str]:
    def registers(copy: int) -> dict[str, str]:
        return {kind: f"%{names[copy % min(chains, len(names))]}" for kind, names in REGISTERS.items()}

    return [instruction.format(**registers(copy)) for copy in range(COPIES)]


def _source(bodies: list[list[str]]) -> str:
    """A chain goes on from one iteration to the next only in a register that is an operand."""
    used = ", ".join(f'"{name}"' for name in [*REGISTERS["r"][1:], *REGISTERS["x"], "rbx", "cc"])
    blocks = (
        f'TC_BENCH(b{number}) {{ uint64_t x = 1; tc_items({COPIES}); __asm__ volatile("vzeroall");\n'
        f'TC_LOOP __asm__ volatile("{"; ".join(body).replace("%", "%%")}" : "+a"(x) :: {used}); }}\n'
        for number, body in enumerate(bodies)
    )
    return '#include "truecycles_bench.h"\n' + "".join(blocks)


def _modelled(body: list[str]) -> float:
    command = ["llvm-mca", "-mcpu=native", "-iterations=1000", "-all-views=false", "-summary-view"]
    report = subprocess.check_output(command, input="\n".join(body), text=True)
    return int(re.search(r"Total Cycles: +(\d+)", report)[1]) / 1000 / COPIES
