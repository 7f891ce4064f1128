"""Names Arm designs by the implementer and part number in MIDR. A part that is not listed has no name."""

DESIGN_BITS = 0xFF00FFF0

_VENDORS = {
    0x41: "ARM",
    0x42: "Broadcom",
    0x43: "Cavium",
    0x46: "Fujitsu",
    0x48: "HiSilicon",
    0x4E: "NVIDIA",
    0x50: "APM",
    0x51: "Qualcomm",
    0x53: "Samsung",
    0x56: "Marvell",
    0x61: "Apple",
    0x69: "Intel",
    0x6D: "Microsoft",
    0x70: "Phytium",
    0xC0: "Ampere",
}

# Implementer and part | microarchitecture | traits | code name | core, where it has its own name.
# Traits: little or big, to rank cores where the kernel does not; smt, if a core may have several threads.
_TABLE = """
41 B76 | ARM1176        |        |
41 C05 | Cortex-A5      | little | Sparrow
41 C07 | Cortex-A7      | little | Kingfisher
41 C08 | Cortex-A8      |        | Tiger
41 C09 | Cortex-A9      |        | Falcon
41 C0D | Cortex-A12     |        | Owl
41 C0E | Cortex-A17     |        |
41 C0F | Cortex-A15     |        | Eagle
41 D01 | Cortex-A32     | little | Minerva
41 D02 | Cortex-A34     | little | Metis
41 D03 | Cortex-A53     | little | Apollo
41 D04 | Cortex-A35     | little | Mercury
41 D05 | Cortex-A55     | little | Ananke
41 D06 | Cortex-A65     | smt    | Helios
41 D07 | Cortex-A57     |        | Atlas
41 D08 | Cortex-A72     |        | Maia
41 D09 | Cortex-A73     |        | Artemis
41 D0A | Cortex-A75     |        | Prometheus
41 D0B | Cortex-A76     |        | Enyo
41 D0C | Neoverse N1    |        | Ares
41 D0D | Cortex-A77     |        | Deimos
41 D0E | Cortex-A76AE   |        |
41 D15 | Cortex-R82     |        |
41 D40 | Neoverse V1    |        | Zeus
41 D41 | Cortex-A78     |        | Hercules
41 D42 | Cortex-A78AE   |        |
41 D43 | Cortex-A65AE   | smt    |
41 D44 | Cortex-X1      | big    | Hera
41 D46 | Cortex-A510    | little | Klein
41 D47 | Cortex-A710    |        | Matterhorn
41 D48 | Cortex-X2      | big    |
41 D49 | Neoverse N2    |        | Perseus
41 D4A | Neoverse E1    | smt    | Helios
41 D4B | Cortex-A78C    |        |
41 D4C | Cortex-X1C     | big    |
41 D4D | Cortex-A715    |        | Makalu
41 D4E | Cortex-X3      | big    |
41 D4F | Neoverse V2    |        | Demeter
41 D80 | Cortex-A520    | little | Hayes
41 D81 | Cortex-A720    |        | Hunter
41 D82 | Cortex-X4      | big    |
41 D83 | Neoverse V3AE  |        |
41 D84 | Neoverse V3    |        | Poseidon
41 D85 | Cortex-X925    | big    | Blackhawk
41 D87 | Cortex-A725    |        | Chaberton
41 D88 | Cortex-A520AE  | little |
41 D89 | Cortex-A720AE  |        |
41 D8A | C1-Nano        | little |
41 D8B | C1-Pro         |        |
41 D8C | C1-Ultra       | big    |
41 D8E | Neoverse N3    |        | Hermes
41 D8F | Cortex-A320    | little |
41 D90 | C1-Premium     | big    |
42 00F | Brahma B15     |        |
42 100 | Brahma B53     | little |
42 516 | ThunderX2      | smt    | Vulcan
43 0A0 | ThunderX       |        |
43 0A1 | ThunderX       |        | 88XX
43 0A2 | ThunderX       |        | 81XX
43 0A3 | ThunderX       |        | 83XX
43 0AF | ThunderX2      | smt    | Vulcan
43 0B0 | Octeon TX2     |        |
43 0B1 | Octeon TX2     |        | 98XX
43 0B2 | Octeon TX2     |        | 96XX
43 0B3 | Octeon TX2     |        | 95XX
43 0B8 | ThunderX3      | smt    |
46 001 | A64FX          |        |
46 003 | MONAKA         |        |
48 D01 | TaiShan V110   |        |
48 D02 | TaiShan V120   | smt    |
48 D40 | Cortex-A76     |        |
48 D41 | Cortex-A77     |        |
4E 000 | Denver         | big    |
4E 003 | Denver 2       | big    |
4E 004 | Carmel         |        |
4E 010 | Olympus        | smt    |
50 000 | X-Gene         |        |
51 001 | Oryon          |        |
51 00F | Scorpion       |        |
51 02D | Scorpion       |        |
51 04D | Krait          |        |
51 06F | Krait          |        |
51 201 | Kryo           | little |
51 205 | Kryo           |        |
51 211 | Kryo           | little |
51 800 | Kryo 2xx Gold  |        |
51 801 | Kryo 2xx Silver| little |
51 802 | Kryo 3xx Gold  |        |
51 803 | Kryo 3xx Silver| little |
51 804 | Kryo 4xx Gold  |        |
51 805 | Kryo 4xx Silver| little |
51 C00 | Falkor         |        |
51 C01 | Saphira        |        |
53 001 | Exynos M1      | big    |
53 002 | Exynos M3      | big    |
53 003 | Exynos M4      | big    |
53 004 | Exynos M5      | big    |
61 020 | Apple A14      | little |  | Icestorm
61 021 | Apple A14      | big    |  | Firestorm
61 022 | Apple M1       | little |  | Icestorm
61 023 | Apple M1       | big    |  | Firestorm
61 024 | Apple M1       | little |  | Icestorm
61 025 | Apple M1       | big    |  | Firestorm
61 028 | Apple M1       | little |  | Icestorm
61 029 | Apple M1       | big    |  | Firestorm
61 030 | Apple A15      | little |  | Blizzard
61 031 | Apple A15      | big    |  | Avalanche
61 032 | Apple M2       | little |  | Blizzard
61 033 | Apple M2       | big    |  | Avalanche
61 034 | Apple M2       | little |  | Blizzard
61 035 | Apple M2       | big    |  | Avalanche
61 038 | Apple M2       | little |  | Blizzard
61 039 | Apple M2       | big    |  | Avalanche
6D D49 | Neoverse N2    |        | Cobalt 100
70 303 | FTC310         | little |
70 660 | FTC660         |        |
70 661 | FTC661         |        |
70 662 | FTC662         |        |
70 663 | FTC663         |        |
70 664 | FTC664         |        |
70 862 | FTC862         |        |
C0 AC3 | Ampere-1       |        | AmpereOne
C0 AC4 | Ampere-1A      |        | AmpereOne
C0 AC5 | Ampere-1B      |        | AmpereOne
"""


class ArmDesign:
    """A core's vendor and names. `size` is 0 for a little core, 2 for a big one and otherwise 1."""

    def __init__(
        self, vendor: str | None, name: str = "", traits: str = "", codename: str = "", core: str = ""
    ) -> None:
        self.vendor = vendor
        self.name = name or None
        self.codename = codename or None
        self.core = core or self.name
        self.brand = self.name and (name if name.startswith(vendor or "") else f"{vendor} {name}")
        self.size = {"little": 0, "big": 2}.get(traits, 1)
        self.single_threaded = bool(name) and traits != "smt"


def find(midr: int) -> ArmDesign:
    implementer, part = midr >> 24, midr >> 4 & 0xFFF
    row = _TABLE.partition(f"\n{implementer:02X} {part:03X} |")[2].partition("\n")[0]
    vendor = _VENDORS.get(implementer, f"{implementer:#04x}") if implementer else None
    return ArmDesign(vendor, *map(str.strip, row.split("|")))
