"""Recording formats, as people save them, and hostile input."""

import json
import random

import pytest
from support.processors import (
    QEMU,
    assert_stable_keys,
    cache_leaf,
    from_cpus,
    from_text,
    raw_text,
    topology_leaves,
    x86_cpu,
)

import truecycles
from truecycles.cpu import facts, recordings
from truecycles.cpu.x86 import models
from truecycles.errors import InputError
from truecycles.report import terminal
from truecycles.report.content.processor import processor_document

CACHES = {(4, 0): cache_leaf(1, 1, 32, 8, 2), (4, 1): cache_leaf(2, 3, 1024, 16, 2)}
CPUS = [x86_cpu(brand="XEON", edx=1 << 26, leaves=CACHES | topology_leaves(apic)) for apic in range(4)]


def aida(line, header="------[ Logical CPU #{} ]------\n"):
    return "CPUID Manufacturer : GenuineIntel\n" + "".join(
        header.format(index)
        + "".join(line.format(*key, *values) + "\n" for key, values in cpu.items())
        + "MSR 000000E7: 0000-0004-0717-7C3E\nMSR 000000E8: < FAILED >\n"
        for index, cpu in enumerate(CPUS)
    )


def libcpuid():
    lines = []
    for cpu in CPUS:
        for (leaf, subleaf), values in cpu.items():
            name = {4: f"intel_fn4[{subleaf}]", 0xB: f"intel_fn11[{subleaf}]"}.get(leaf)
            name = name or f"{'ext' if leaf >> 31 else 'basic'}_cpuid[{leaf & 0xFF}]"
            lines.append(f"{name}={' '.join(f'{value:08x}' for value in values)}")
    return "\n".join([*lines, "-" * 80, "x86", "general", "6"])


REGISTER_TEXTS = {
    "cpuid": raw_text(*CPUS),
    "aida": aida("CPUID {0:08X}: {2:08X}-{3:08X}-{4:08X}-{5:08X} [SL {1:02X}] [note]"),
    "aida-unmarked": aida("CPUID {0:08X}  \t{2:08X}-{3:08X}-{4:08X}-{5:08X}", header=""),
    "aida-spaced": aida("CPUID {0:08X} : {2:08x} {3:08x} {4:08x} {5:08x}", "CPUID Registers (CPU #{}):\n"),
    "aida-tight": aida("CPUID {0:08X} :{2:08X}-{3:08X}-{4:08X}-{5:08X}"),
    "libcpuid": libcpuid(),
}
PROC = "".join(
    f"processor\t: {cpu}\nvendor_id\t: AuthenticAMD\ncpu family\t: 25\nmodel\t\t: 17\nmodel name\t: EPYC\n"
    f"stepping\t: 1\nphysical id\t: 0\nsiblings\t: 4\ncore id\t\t: {cpu // 2}\nflags\t\t: lm pni avx2\n\n"
    for cpu in range(4)
)
SYSCTL = (
    "machdep.cpu.vendor: GenuineIntel\nmachdep.cpu.family: 6\nmachdep.cpu.model: 70\n"
    "machdep.cpu.features: SSE3 SSE4.2 AVX1.0\nmachdep.cpu.extfeatures: EM64T LZCNT\n"
    "machdep.cpu.core_count: 4\nmachdep.cpu.thread_count: 8\n"
)
TEXTS = REGISTER_TEXTS | {"proc": PROC, "sysctl": SYSCTL, "arm": (QEMU / "qemu-a64fx.txt").read_text()}

HABITS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "prompt": lambda text: f"me@box:~$ cat /proc/cpuinfo\n{text}\nme@box:~$ ",
    "blank-lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "indented": lambda text: "    " + text.replace("\n", "  \n    "),
    "coloured": lambda text: text.replace(":", "\x1b[01;31m\x1b[K:\x1b[m").replace("\n", "\0\n"),
    "no-final-newline": str.rstrip,
    "upper": str.upper,
    "lower": lambda text: text.lower().replace("epyc", "EPYC"),
}


@pytest.mark.parametrize("form", REGISTER_TEXTS)
def test_register_formats_agree(form):
    p = from_text(REGISTER_TEXTS[form])
    assert (p.brand, p.cores, p.threads, len(p.core_types[0]["caches"])) == ("XEON", 2, 4, 2)
    assert p == from_cpus(*CPUS)


def test_proc_cpuinfo():
    p = from_text(PROC)
    assert (p.microarchitecture, p.packages, p.cores, p.threads) == ("Zen 4", 1, 2, 4)
    assert p.usable_features == ["avx2", "lm", "pni"]


def test_intel_sysctls():
    p = from_text(SYSCTL)
    assert (p.microarchitecture, p.cores, p.threads) == ("Haswell", 4, 8)
    assert p.features == ["abm", "avx", "lm", "pni", "sse4_2"]


@pytest.mark.parametrize("habit", HABITS)
@pytest.mark.parametrize("form", TEXTS)
def test_habits_of_saving_change_nothing(tmp_path, form, habit):
    path = tmp_path / "recording"
    path.write_bytes(HABITS[habit](TEXTS[form]).encode())
    assert truecycles.identify(path) == from_text(TEXTS[form])


@pytest.mark.parametrize(
    "text",
    [
        raw_text(CPUS[0]).replace("CPU 0:", "CPU:"),
        raw_text(*CPUS).rpartition("   0x0000000b 0x00")[0],
        PROC.partition("\n\n")[0],
    ],
    ids=["one-of-many", "cut-within-a-cpu", "first-block"],
)
def test_a_part_of_a_machine_has_no_totals(text):
    p = from_text(text)
    assert (p.packages, p.cores, p.threads) == (None, None, None)
    assert p.microarchitecture


@pytest.mark.parametrize("data", [b"", b"hello: world\n", b"\x7fELF\xff\x00" * 99, b'{"model": 3}'])
def test_other_files_are_refused_with_the_formats(tmp_path, data):
    (tmp_path / "file").write_bytes(data)
    with pytest.raises(
        InputError, match=r"file: not a recording.*cpuid -r.*AIDA64.*libcpuid.*cpuinfo.*sysctl"
    ):
        truecycles.identify(tmp_path / "file")


def test_limits(tmp_path):
    with (tmp_path / "large").open("wb") as file:
        file.truncate(recordings.MAX_BYTES + 1)
    with pytest.raises(InputError, match="32 MiB limit"):
        truecycles.identify(tmp_path / "large")
    with pytest.raises(InputError, match="1,000,000 lines"):
        from_text("\n" * (recordings.MAX_LINES + 1))
    for line in (
        "processor: 1\n",
        "CPUID 00000000: 00000000-00000000-00000000-00000000\n",
        "arm_midr=410fd0c1\n",
    ):
        with pytest.raises(InputError, match="limit of 16384 CPUs"):
            from_text(line * (facts.MAX_CPUS + 1))


def test_a_recording_without_a_signature_is_refused():
    with pytest.raises(InputError, match="cut short"):
        from_text("\n".join(raw_text(CPUS[0]).splitlines()[:2]))


def test_384_cpus():
    p = from_cpus(*(x86_cpu(leaves=CACHES | topology_leaves(apic)) for apic in range(384)))
    assert (p.packages, p.cores, p.threads) == (3, 192, 384)


def check_usable(p, capsys, show):
    described = p.to_dict()
    assert_stable_keys(described)
    assert json.loads(json.dumps(described)) == described
    assert set(p.usable_features or []) <= set(p.features)
    p.supports("avx2")
    if show:
        terminal.write(processor_document(p))
        assert capsys.readouterr().out.replace("\n", "").isprintable()


def random_cpu(rng, vendor):
    def word():
        return rng.choice([0, 2**32 - 1, rng.getrandbits(8), rng.getrandbits(32), rng.getrandbits(32)])

    numbers = [*range(1, 0x2A), 0x40000010, *range(0x80000001, 0x80000027)]
    cpu = {
        (leaf, sub): (word(), word(), word(), word()) for leaf in numbers for sub in range(rng.randrange(4))
    }
    named = x86_cpu(vendor, rng.choice([5, 6, 15, 0x10, 0x15, 0x17, 0x1A]), rng.choice([6, 7, 9, 0xAA]))
    cpu[1, 0] = (rng.choice([named[1, 0][0], word()]), word(), word(), word())
    cpu[0, 0] = (rng.choice([2, 4, 0x29, word()]), *named[0, 0][1:])
    cpu[0x40000000, 0] = (0x40000010, word(), word(), word())
    cpu[0x80000000, 0] = (rng.choice([0x80000008, 0x80000026]), 0, 0, 0)
    return dict(sorted(cpu.items()))


@pytest.mark.parametrize("vendor", list(models.TABLES)[:4])
def test_arbitrary_registers_decode(vendor, capsys):
    rng = random.Random(vendor)
    for attempt in range(100):
        cpus = [random_cpu(rng, vendor) for _ in range(rng.randint(1, 3))]
        check_usable(from_cpus(*cpus), capsys, show=attempt < 10)


@pytest.mark.parametrize("form", TEXTS)
def test_damaged_text_decodes_or_is_refused(form, capsys):
    rng = random.Random(form)
    scraps = ["", "\n", ":", "-1", "0x", "9" * 30, "f" * 8, "\x1b[2J", "\0", "²", "٣", " ", "=", "0"]
    decoded = 0
    for attempt in range(150):
        text = TEXTS[form]
        for _ in range(rng.randint(1, 6)):
            at = rng.randrange(len(text) + 1)
            text = text[:at] + rng.choice(scraps) + text[at + rng.choice([0, 1, 3, 40]) :]
        try:
            p = from_text(text)
        except InputError:
            continue
        decoded += 1
        check_usable(p, capsys, show=attempt < 5)
    assert decoded > 75
