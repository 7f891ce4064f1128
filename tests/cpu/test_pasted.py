"""Recordings that were wrapped or cut short on their way."""

import re
import textwrap

import pytest
from support.processors import QEMU, from_text

from truecycles.cli import main
from truecycles.errors import InputError

FLAGS = (
    "fpu vme de pse tsc msr pae mce cx8 apic sep mtrr pge mca cmov pat pse36 clflush mmx fxsr sse sse2 ht "
    "syscall nx mmxext fxsr_opt pdpe1gb rdtscp lm constant_tsc rep_good nopl nonstop_tsc cpuid extd_apicid "
    "tsc_known_freq pni pclmulqdq ssse3 fma cx16 sse4_1 sse4_2 movbe popcnt aes xsave avx f16c rdrand "
    "hypervisor lahf_lm cmp_legacy cr8_legacy abm sse4a topoext ssbd ibrs ibpb stibp vmmcall fsgsbase bmi1 "
    "avx2 smep bmi2 erms invpcid rdseed adx smap clflushopt clwb sha_ni xsaveopt xsavec xgetbv1 xsaves "
    "clzero xsaveerptr arat umip pku ospke vaes vpclmulqdq rdpid"
)
ZEN_3 = "".join(
    f"processor\t: {cpu}\nvendor_id\t: AuthenticAMD\ncpu family\t: 25\nmodel\t\t: 1\n"
    f"model name\t: AMD EPYC 7B13 64-Core Processor\nstepping\t: 0\ncpuid level\t: 13\nflags\t\t: {FLAGS}\n"
    "bugs\t\t: sysret_ss_attrs null_seg spectre_v1 spectre_v2 spec_store_bypass srso\n"
    "bogomips\t: 4899.99\naddress sizes\t: 48 bits physical, 48 bits virtual\npower management:\n\n"
    for cpu in range(2)
)
NEOVERSE_V1 = "".join(
    f"processor\t: {cpu}\nBogoMIPS\t: 2100.00\nFeatures\t: fp asimd evtstrm aes pmull sha1 sha2 crc32 "
    "atomics fphp asimdhp cpuid asimdrdm jscvt fcma lrcpc dcpop sha3 sm3 sm4 asimddp sha512 sve asimdfhm dit "
    "uscat ilrcpc flagm ssbs paca pacg dcpodp svei8mm svebf16 i8mm bf16 dgh rng\nCPU implementer\t: 0x41\n"
    "CPU architecture: 8\nCPU variant\t: 0x1\nCPU part\t: 0xd40\nCPU revision\t: 1\n\n"
    for cpu in range(2)
)


def chop(line, width):
    return [line[start : start + width] for start in range(0, len(line), width)]


WRAPS = {
    "terminal": lambda line, width: chop(line.expandtabs(), width),
    "terminal, trimmed": lambda line, width: [piece.rstrip() for piece in chop(line.expandtabs(), width)],
    "by characters": chop,
    "editor": textwrap.wrap,
    "editor, keeping spaces": lambda line, width: textwrap.wrap(line, width, drop_whitespace=False),
    "editor, indenting": lambda line, width: textwrap.wrap(line, width, subsequent_indent="    "),
}


def wrapped(text, wrap, width):
    return "".join("\n".join(WRAPS[wrap](line, width)) + "\n" for line in text.splitlines())


@pytest.mark.parametrize("wrap", WRAPS)
@pytest.mark.parametrize("text", [ZEN_3, NEOVERSE_V1], ids=["x86", "arm"])
def test_a_wrapped_listing_is_read_whole(text, wrap):
    whole = from_text(text)
    assert [width for width in range(40, 200) if from_text(wrapped(text, wrap, width)) != whole] == []


@pytest.mark.parametrize("prompt", ["$ ", "me@box ~ % ", "root@box:/# ", "```"])
def test_a_prompt_is_no_part_of_the_flags(prompt):
    assert from_text(f"vendor_id : AuthenticAMD\nflags : {FLAGS}\n{prompt}").features == sorted(FLAGS.split())


@pytest.mark.parametrize(
    ("text", "feature"),
    [
        (ZEN_3, "avx2"),
        (wrapped(ZEN_3, "terminal", 80), "avx2"),
        (NEOVERSE_V1, "sve"),
        ((QEMU / "qemu-haswell.txt").read_text(), "lm"),
    ],
    ids=["x86", "wrapped", "arm", "registers"],
)
def test_a_feature_is_never_missing_wherever_the_recording_ends(text, feature):
    outcomes = set()
    for end in range(0, len(text), 1 + len(text) // 2000):
        try:
            outcomes.add(tuple(from_text(text[:end]).missing(feature)))
        except InputError as error:
            outcomes.add("unknown" if str(error).startswith("unknown: ") else "refused")
    assert outcomes == {"refused", "unknown", ()}


@pytest.mark.parametrize("width", [80, 132, 200])
def test_lines_chopped_at_the_edge_of_a_screen_leave_features_unknown(width):
    p = from_text("\n".join(line[:width] for line in ZEN_3.split("\n")))
    assert (p.level, p.supports("cmov"), p.supports("avx2")) == (None, True, False)
    with pytest.raises(InputError, match="unknown: avx2"):
        p.missing("cmov", "avx2")


def test_require_tells_unknown_from_missing(tmp_path, capsys):
    def require(text, feature):
        (tmp_path / "cpuinfo").write_text(text)
        return main(["cpu", str(tmp_path / "cpuinfo"), "--require", feature]), "".join(capsys.readouterr())

    assert require(wrapped(ZEN_3, "terminal", 80), "avx2") == (0, "usable: avx2\n")
    assert require(ZEN_3.partition("bugs")[0], "avx512f") == (1, "missing: avx512f\n")
    assert require(ZEN_3.partition("\nbugs")[0], "avx512f") == (1, "missing: avx512f\n")
    status, said = require(ZEN_3.partition("flags")[0], "avx2")
    assert (status, "unknown: avx2" in said) == (2, True)


def hiding(text, feature):
    return from_text(re.sub(rf" {feature}\b", "", text))


@pytest.mark.parametrize(
    ("text", "hidden", "flags"),
    [
        (ZEN_3, "pku", "-march=znver2 -mtune=znver3"),
        (ZEN_3, "clzero", "-march=x86-64-v3 -mtune=znver3"),
        (ZEN_3, "avx2", "-march=x86-64-v2 -mtune=znver3"),
        (NEOVERSE_V1, "sve", "-mcpu=neoverse-n1 -mtune=neoverse-v1"),
    ],
    ids=["pku", "clzero", "avx2", "sve"],
)
def test_a_hidden_feature_costs_instructions_but_not_the_tuning(text, hidden, flags):
    assert from_text(text).compiler_note() is None
    assert hiding(text, hidden).compiler_flags() == flags
    assert f"needs {hidden}," in hiding(text, hidden).compiler_note()


def test_an_old_compiler_tunes_for_the_nearest_design_that_it_knows():
    assert hiding(ZEN_3, "clzero").compiler_flags("gcc", "9.4").endswith(" -mtune=znver2")


@pytest.mark.parametrize(
    ("model", "tuning"), [(0x55, "skylake-avx512"), (0x8F, "sapphirerapids"), (0xB7, "alderlake")]
)
def test_intel_designs_keep_their_tuning_too(model, tuning):
    intel = ZEN_3.replace("AuthenticAMD", "GenuineIntel").replace(": 25", ": 6")
    flags = hiding(intel.replace("model\t\t: 1", f"model\t\t: {model}"), "adx").compiler_flags()
    assert flags == f"-march=haswell -mtune={tuning}"
