"""The x86 decoder, on registers built here and recorded under QEMU."""

import pytest
from support.processors import QEMU, cache_leaf, caches, from_cpus, topology_leaves, x86_cpu

import truecycles
from truecycles.cpu import x86
from truecycles.cpu.x86 import features, models
from truecycles.cpu.x86.leaves import Leaves

INTEL, AMD = "GenuineIntel", "AuthenticAMD"
XSAVE, OSXSAVE, AVX, GUEST, HTT, TOPOEXT = 1 << 26, 1 << 27, 1 << 28, 1 << 31, 1 << 28, 1 << 22


@pytest.mark.parametrize(
    ("vendor", "family", "model", "stepping", "name"),
    [
        (INTEL, 5, 2, 12, "Pentium"),
        (INTEL, 6, 0xB, 1, "P6"),
        (INTEL, 15, 6, 8, "NetBurst"),
        (INTEL, 6, 0x17, 6, "Core 2"),
        (INTEL, 6, 0x2C, 2, "Westmere"),
        (INTEL, 6, 0x55, 4, "Skylake"),
        (INTEL, 6, 0x55, 7, "Cascade Lake"),
        (INTEL, 6, 0x55, 11, "Cooper Lake"),
        (INTEL, 6, 0x9E, 9, "Kaby Lake"),
        (INTEL, 6, 0x9E, 10, "Coffee Lake"),
        (INTEL, 6, 0xCF, 2, "Emerald Rapids"),
        (INTEL, 6, 0xAD, 1, "Granite Rapids"),
        (INTEL, 6, 0x9C, 0, "Tremont"),
        (INTEL, 19, 1, 0, "Diamond Rapids"),
        (AMD, 5, 1, 1, "K5"),
        (AMD, 6, 8, 1, "K7"),
        (AMD, 15, 0x6B, 2, "K8"),
        (AMD, 0x15, 2, 0, "Piledriver"),
        (AMD, 0x17, 8, 2, "Zen+"),
        (AMD, 0x19, 0x11, 1, "Zen 4"),
        (AMD, 0x19, 0x21, 0, "Zen 3"),
        (AMD, 0x1A, 2, 1, "Zen 5"),
        ("HygonGenuine", 0x18, 0, 1, "Dhyana"),
        ("CentaurHauls", 6, 15, 10, "Isaiah"),
        ("  Shanghai  ", 7, 0x3B, 0, "LuJiaZui"),
        (INTEL, 6, 0xFE, 0, None),
        (INTEL, 20, 1, 0, None),
        (AMD, 0x1A, 0xF0, 0, None),
        (AMD, 0x1B, 0, 0, None),
        ("NewVendorInc", 6, 0x55, 4, None),
    ],
)
def test_signature_and_microarchitecture(vendor, family, model, stepping, name):
    p = from_cpus(x86_cpu(vendor, family, model, stepping, edx=1 << 25))
    assert (p.vendor, p.family, p.model, p.stepping) == (vendor, family, model, stepping)
    assert p.microarchitecture == name
    assert p.features == ["sse"]


def test_every_model_row_can_match():
    for vendor, table in models.TABLES.items():
        rows = [[part.strip() for part in row.split("|")] for row in table.splitlines()]
        for signature, name, *_ in rows:
            family, model, *_ = (int(part.split(",")[-1].split("-")[-1], 16) for part in signature.split())
            found = {models.find(vendor, family, model, stepping, "").name for stepping in range(16)}
            assert name in found or (vendor, name) == ("CentaurHauls", "ZhangJiang")


def test_the_brand_separates_designs_with_one_signature():
    assert (
        from_cpus(x86_cpu(model=0x8E, stepping=12, brand="Core i5-8265U")).microarchitecture == "Whiskey Lake"
    )
    assert (
        from_cpus(x86_cpu(model=0x8E, stepping=12, brand="Core i5-10210U")).microarchitecture == "Comet Lake"
    )
    assert from_cpus(x86_cpu("CentaurHauls", 6, 15, 14, "ZHAOXIN ZX-C")).microarchitecture == "ZhangJiang"


def test_each_of_300_feature_bits_decodes_to_its_name():
    assert len(features.known()) >= 300
    for (leaf, subleaf, register), names in features.BITS.items():
        for bit, name in names.items():
            registers = {(leaf & 0xFFFFFF00, 0): (leaf, 0, 0, 0), (leaf, 0): (subleaf, 0, 0, 0)}
            registers[leaf, subleaf] = tuple(1 << bit if index == register else 0 for index in range(4))
            assert name in features.present(Leaves(registers))


def test_leaves_and_subleaves_past_the_maximum_are_junk():
    junk = (2**32 - 1,) * 4
    cpu = x86_cpu(leaves={7: (0, 1 << 8, 0, 0), (7, 1): junk, 0x16: junk})
    cpu[0, 0] = (7, *cpu[0, 0][1:])
    p = from_cpus(cpu)
    assert p.features == ["bmi2"]
    assert p.clocks["base_mhz"] is None


def test_avx10_has_a_version():
    p = from_cpus(x86_cpu(leaves={7: (1, 0, 0, 0), (7, 1): (0, 0, 0, 1 << 19 | 1 << 21), 0x24: (0, 1, 0, 0)}))
    assert p.features == ["apx_f", "avx10", "avx10_1"]


@pytest.mark.parametrize(
    ("xcr0", "usable"),
    [(0x3, []), (0x7, ["avx"]), (0x67, ["avx"]), (0xE7, ["avx", "avx512f"]), (0x60007, ["amx_tile", "avx"])],
)
def test_vector_features_need_their_registers_saved(xcr0, usable):
    cpu = x86_cpu(ecx=XSAVE | OSXSAVE | AVX, leaves={7: (0, 1 << 16, 0, 1 << 24)})
    facts = x86.decode([Leaves(cpu)], complete=True, states=xcr0)
    assert facts["usable_features"] == [*usable, "osxsave", "xsave"]
    assert facts["features"] == ["amx_tile", "avx", "avx512f", "osxsave", "xsave"]


def test_a_recording_knows_what_is_usable_only_without_osxsave():
    assert truecycles.identify(QEMU / "qemu-haswell.txt").usable_features is None
    p = truecycles.identify(QEMU / "qemu-haswell-no-xsave.txt")
    assert set(p.features) - set(p.usable_features) == {"avx", "avx2", "f16c", "fma"}
    assert (p.microarchitecture, p.level, p.hypervisor) == ("Haswell", "x86-64-v2", "QEMU")


def test_features_that_linux_withdrew():
    word_9 = {9 * 32 + bit for bit in range(32)}
    assert features.withheld_by_linux(word_9 - {9 * 32 + 18}) == {"rdseed"}
    assert features.withheld_by_linux(set()) == set()


def test_a_masked_feature_changes_the_target_and_not_the_identity(tmp_path):
    haswell = QEMU / "qemu-haswell.txt"
    assert truecycles.identify(haswell).compiler_flags() == "-march=haswell -mtune=haswell"
    ecx = haswell.read_text().splitlines()[2].split()[4]
    masked = tmp_path / "no-aes.txt"
    masked.write_text(haswell.read_text().replace(ecx, f"ecx={int(ecx[4:], 16) & ~(1 << 25):#010x}"))
    p = truecycles.identify(masked)
    assert (p.microarchitecture, p.level, p.compiler_target()) == ("Haswell", "x86-64-v3", "x86_64_v3")


def test_a_hypervisor_that_imitates_hyper_v():
    hyper_v = (0x40000005, 0x7263694D, 0x666F736F, 0x76482074)
    kvm = (0x40000101, 0x4B4D564B, 0x564B4D56, 0x4D)
    assert from_cpus(x86_cpu(ecx=GUEST, leaves={0x40000000: hyper_v})).hypervisor == "Hyper-V"
    assert from_cpus(x86_cpu(ecx=GUEST, leaves={0x40000000: hyper_v, 0x40000100: kvm})).hypervisor == "KVM"
    assert from_cpus(x86_cpu(leaves={0x40000000: hyper_v})).hypervisor is None


@pytest.mark.parametrize(
    ("privileges", "hints", "hypervisor"),
    [(0x002BB9FF, 0, None), (0x002BB9FF, 1 << 12, "Hyper-V"), (0x003B8030, 0, "Hyper-V"), (1, 0, "Hyper-V")],
    ids=["root partition", "root partition inside a guest", "guest", "guest that may make partitions"],
)
def test_hyper_vs_root_partition_is_a_physical_machine(privileges, hints, hypervisor):
    leaves = {0x40000000: (0x4000000B, 0x7263694D, 0x666F736F, 0x76482074)}
    leaves |= {0x40000003: (0, privileges, 0, 0), 0x40000004: (hints, 0, 0, 0)}
    assert from_cpus(x86_cpu(ecx=GUEST, leaves=leaves)).hypervisor == hypervisor


def meteor_lake_cpu(apic, core_type, l2_sharers, l3):
    leaves = {7: (0, 0, 0, 1 << 15), 0x1A: (core_type << 24, 0, 0, 0), **topology_leaves(apic)}
    leaves[4, 0] = cache_leaf(1, 1, 48 if core_type == 0x40 else 32, 8, 2)
    leaves[4, 1] = cache_leaf(2, 3, 2048, 16, l2_sharers)
    if l3:
        leaves[4, 2] = cache_leaf(3, 3, 12288, 12, 64)
    return x86_cpu(model=0xAA, leaves=leaves)


def test_hybrid_core_types_come_fastest_first():
    p = from_cpus(
        *(meteor_lake_cpu(apic, 0x20, 8, l3=True) for apic in range(0, 16, 2)),
        *(meteor_lake_cpu(apic, 0x20, 8, l3=False) for apic in (64, 66)),
        *(meteor_lake_cpu(apic, 0x40, 8, l3=True) for apic in (16, 17, 24, 25)),
    )
    assert (p.packages, p.cores, p.threads) == (1, 12, 14)
    assert [(t["kind"], t["microarchitecture"], t["cores"], t["threads"]) for t in p.core_types] == [
        ("performance", "Redwood Cove", 2, 4),
        ("efficiency", "Crestmont", 8, 8),
        ("low-power efficiency", "Crestmont", 2, 2),
    ]
    assert caches(p, 1) == {"L1d": (32, 8), "L2u": (2048, 2), "L3u": (12288, 1)}


def test_cores_are_counted_with_smt_off():
    p = from_cpus(*(x86_cpu(leaves=topology_leaves(apic)) for apic in (0, 2, 4, 128, 130, 132)))
    assert (p.packages, p.cores, p.threads) == (2, 6, 6)


def test_zen_has_an_l3_for_each_complex():
    def cpu(apic):
        leaves = {
            0x80000001: (0, 0, TOPOEXT, 0),
            0x80000008: (0, 0, 0x400B, 0),
            0x8000001E: (apic, 0x100, 0, 0),
        }
        leaves |= {
            (0x8000001D, 0): cache_leaf(2, 3, 512, 8, 2),
            (0x8000001D, 1): cache_leaf(3, 3, 8192, 16, 4),
        }
        return x86_cpu(AMD, 0x17, 1, leaves=leaves)

    p = from_cpus(*map(cpu, (0, 1, 4, 5, 8, 9, 12, 13)))
    assert (p.packages, p.cores, p.threads) == (1, 4, 8)
    assert caches(p) == {"L2u": (512, 4), "L3u": (8192, 2)}


def test_descriptor_0x49_is_an_l3_only_on_tulsa():
    leaves = {2: (0x00004901, 0x80000044, 0, 0x60)}  # EBX's top bit marks it invalid
    assert caches(from_cpus(x86_cpu(INTEL, 15, 6, 8, leaves=leaves))) == {"L1d": (16, 1), "L3u": (4096, 1)}
    assert caches(from_cpus(x86_cpu(INTEL, 6, 15, 6, leaves=leaves))) == {"L1d": (16, 1), "L2u": (4096, 1)}


@pytest.mark.parametrize(
    ("signature", "ecx", "edx", "expected"),
    [
        ((AMD, 0x10, 4, 2), 0x02008140, 0x0030B140, {"L2u": (512, 1), "L3u": (6144, 1)}),
        ((AMD, 0x10, 9, 1), 0x02008140, 0x0060D140, {"L2u": (512, 1), "L3u": (6144, 1)}),
        ((AMD, 6, 3, 0), 0x00018140, 0, {"L2u": (64, 1)}),
        (("CentaurHauls", 6, 7, 8), 0x40040120, 0, {"L2u": (64, 1)}),
    ],
)
def test_caches_in_the_extended_leaves(signature, ecx, edx, expected):
    leaves = {0x80000005: (0, 0, 0x40020140, 0x20020140), 0x80000006: (0, 0, ecx, edx)}
    assert caches(from_cpus(x86_cpu(*signature, leaves=leaves))) == {
        "L1d": (64, 1),
        "L1i": (32, 1),
        **expected,
    }


def test_a_dump_with_only_the_first_cache_subleaf_still_has_its_l2():
    leaves = {0x80000001: (0, 0, TOPOEXT, 0), 0x80000006: (0, 0, 0x08008140, 0)}
    p = from_cpus(x86_cpu(AMD, 0x15, 2, leaves=leaves | {0x8000001D: cache_leaf(1, 1, 16, 4)}))
    assert caches(p) == {"L1d": (16, 1), "L2u": (2048, None)}


@pytest.mark.parametrize(
    ("model", "crystal", "expected"),
    [
        (0x97, 38_400_000, (4_800_000_000, 38_400_000, "CPUID 0x15")),
        (0x5E, 0, (3_000_000_000, 24_000_000, "CPUID 0x15 and the model's crystal")),
        (0x55, 0, (3_100_000_000, None, "CPUID 0x16, nominal")),
    ],
)
def test_clocks(model, crystal, expected):
    leaves = {0x15: (2, 250, crystal, 0), 0x16: (3100, 4400, 100, 0), 0x80000007: (0, 0, 0, 1 << 8)}
    assert from_cpus(x86_cpu(model=model, leaves=leaves)).clocks == {
        **dict(zip(("tsc_hz", "crystal_hz", "tsc_source"), expected, strict=True)),
        "tsc_numerator": 250,
        "tsc_denominator": 2,
        "invariant_tsc": True,
        "base_mhz": 3100,
        "max_mhz": 4400,
        "bus_mhz": 100,
    }


def test_intel_pmu():
    pmu = from_cpus(x86_cpu(leaves={0xA: (0x07300805, 0b100, 0b1110111, 0x8603)})).pmu
    events = pmu.pop("events")
    assert list(pmu.values()) == [5, 8, 48, 6, 48]
    available = [name for name in events if events[name]]
    assert available == [
        "cycles",
        "instructions",
        "cache-references",
        "cache-misses",
        "branches",
        "branch-misses",
    ]


@pytest.mark.parametrize(
    ("ecx", "leaves", "expected"),
    [
        (0, {}, (1, 4)),
        (GUEST, {}, (None, None)),
        (GUEST, {0x80000001: (0, 0, 1 << 23, 0)}, (1, 6)),
        (0, {0x80000022: (1, 5, 0, 0)}, (2, 5)),
    ],
)
def test_amd_pmu(ecx, leaves, expected):
    pmu = from_cpus(x86_cpu(AMD, 0x19, 0x11, ecx=ecx, leaves=leaves)).pmu
    assert (pmu["version"], pmu["general_counters"]) == expected


def test_repeated_apic_ids_leave_the_cores_unknown():
    p = from_cpus(*[x86_cpu(ebx=4 << 16, edx=HTT)] * 4)
    assert (p.packages, p.cores, p.threads) == (None, None, 4)
