"""Names x86 designs by their signatures. A signature that is not listed has no name."""

INTEL, AMD, HYGON = "GenuineIntel", "AuthenticAMD", "HygonGenuine"
CENTAUR, ZHAOXIN = "CentaurHauls", "  Shanghai  "

# Family, models and optionally steppings, in hexadecimal | microarchitecture | code name | cores.
# Cores are named where they differ from the microarchitecture: large, small, low-power.
# The first row that matches wins.
_INTEL = """\
4 0-5,7-9      | 486              |
5 0-1          | Pentium          | P5                | P5
5 2-3,7        | Pentium          | P54C              | P5
5 4,8          | Pentium          | P55C              | P5
5 9-A          | Lakemont         | Quark
6 0-1          | P6               | Pentium Pro
6 3-4          | P6               | Klamath
6 5            | P6               | Deschutes
6 6            | P6               | Mendocino/Dixon
6 7            | P6               | Katmai
6 8            | P6               | Coppermine
6 A            | P6               | Cascades
6 B            | P6               | Tualatin
6 9            | P6               | Banias
6 D            | P6               | Dothan
6 15           | P6               | Tolapai
6 E            | P6               | Yonah
F 0-1          | NetBurst         | Willamette
F 2            | NetBurst         | Northwood
F 3-4          | NetBurst         | Prescott
F 6 6,8        | NetBurst         | Tulsa
F 6            | NetBurst         | Cedar Mill
6 F,16         | Core 2           | Merom             | Core
6 17           | Core 2           | Penryn            | Penryn
6 1D           | Core 2           | Dunnington        | Penryn
6 1A           | Nehalem          | Bloomfield
6 1E           | Nehalem          | Lynnfield
6 1F           | Nehalem          | Havendale
6 2E           | Nehalem          | Nehalem-EX
6 25           | Westmere         | Arrandale/Clarkdale
6 2C           | Westmere         | Westmere-EP
6 2F           | Westmere         | Westmere-EX
6 2A           | Sandy Bridge     |
6 2D           | Sandy Bridge     | Sandy Bridge-E
6 3A           | Ivy Bridge       |
6 3E           | Ivy Bridge       | Ivy Bridge-E
6 3C           | Haswell          |
6 3F           | Haswell          | Haswell-E
6 45           | Haswell          | Haswell-ULT
6 46           | Haswell          | Crystal Well
6 3D,47        | Broadwell        |
6 4F           | Broadwell        | Broadwell-E
6 56           | Broadwell        | Broadwell-DE
6 4E,5E        | Skylake          |
6 55 0-4       | Skylake          | Skylake-SP
6 55 5-7       | Cascade Lake     |                   | Skylake
6 55 A-B       | Cooper Lake      |                   | Skylake
6 8E 0-A       | Kaby Lake        |                   | Skylake
6 8E B         | Whiskey Lake     |                   | Skylake
6 8E C         | Comet Lake       |                   | Skylake
6 9E 0-9       | Kaby Lake        |                   | Skylake
6 9E A-D       | Coffee Lake      |                   | Skylake
6 A5-A6        | Comet Lake       |                   | Skylake
6 66-67        | Cannon Lake      |                   | Palm Cove
6 7D-7E,9D,9F  | Ice Lake         |                   | Sunny Cove
6 6A           | Ice Lake         | Ice Lake-SP       | Sunny Cove
6 6C           | Ice Lake         | Ice Lake-D        | Sunny Cove
6 8C-8D        | Tiger Lake       |                   | Willow Cove
6 A7-A8        | Rocket Lake      |                   | Cypress Cove
6 8F           | Sapphire Rapids  |                   | Golden Cove
6 CF           | Emerald Rapids   |                   | Raptor Cove
6 AD           | Granite Rapids   |                   | Redwood Cove
6 AE           | Granite Rapids   | Granite Rapids-D  | Redwood Cove
13 1           | Diamond Rapids   |                   | Panther Cove
6 8A           | Lakefield        |                   | Sunny Cove, Tremont
6 97,9A        | Alder Lake       |                   | Golden Cove, Gracemont
6 B7,BA,BF     | Raptor Lake      |                   | Raptor Cove, Gracemont
6 D7           | Bartlett Lake    |                   | Raptor Cove
6 AA-AC        | Meteor Lake      |                   | Redwood Cove, Crestmont
6 B5           | Arrow Lake       | Arrow Lake-U      | Redwood Cove, Crestmont
6 C5           | Arrow Lake       | Arrow Lake-H      | Lion Cove, Skymont, Crestmont
6 C6           | Arrow Lake       |                   | Lion Cove, Skymont
6 BD           | Lunar Lake       |                   | Lion Cove, Skymont
6 CC,E5        | Panther Lake     |                   | Cougar Cove, Darkmont
6 D5           | Wildcat Lake     |                   | Cougar Cove, Darkmont
12 1,3         | Nova Lake        |                   | Coyote Cove, Arctic Wolf
6 1C           | Bonnell          | Diamondville/Pineview
6 26           | Bonnell          | Lincroft
6 27           | Saltwell         | Penwell
6 35           | Saltwell         | Cloverview
6 36           | Saltwell         | Cedarview
6 37           | Silvermont       | Bay Trail
6 4A           | Silvermont       | Merrifield
6 4D           | Silvermont       | Avoton
6 5A           | Silvermont       | Moorefield
6 5D,65        | Silvermont       | SoFIA
6 4C           | Airmont          | Braswell/Cherry Trail
6 6E           | Airmont          | Cougar Mountain
6 75           | Airmont          | Lightning Mountain
6 5C           | Goldmont         | Apollo Lake
6 5F           | Goldmont         | Denverton
6 7A           | Goldmont Plus    | Gemini Lake
6 86           | Tremont          | Snow Ridge
6 96           | Tremont          | Elkhart Lake
6 9C           | Tremont          | Jasper Lake
6 BE           | Gracemont        | Alder Lake-N
6 AF           | Sierra Forest    |                   | Crestmont
6 B6           | Grand Ridge      |                   | Crestmont
6 DD           | Clearwater Forest|                   | Darkmont
B 0            | Knights Ferry    |
B 1            | Knights Corner   |
6 57           | Knights Landing  |
6 85           | Knights Mill     |
"""

_AMD = """\
4 3,7-9,E-F    | Am486            |
5 0-3          | K5               |
5 6            | K6               |
5 7            | K6               | Little Foot
5 8            | K6               | K6-2
5 9            | K6               | K6-III
5 D            | K6               | K6-2+/K6-III+
5 5,A          | Geode            |
6 1-4,6-8,A    | K7               |
F 0-FF         | K8               |
10 0-2         | K10              | Barcelona
10 4           | K10              | Shanghai/Deneb
10 5           | K10              | Propus
10 6           | K10              | Regor
10 8           | K10              | Istanbul
10 9           | K10              | Magny-Cours
10 A           | K10              | Thuban
11 0-F         | K8               | Griffin
12 0-F         | K10              | Llano
14 0-F         | Bobcat           |
15 0-1         | Bulldozer        |
15 2           | Piledriver       | Vishera/Abu Dhabi
15 10-1F       | Piledriver       | Trinity/Richland
15 30-3F       | Steamroller      | Kaveri/Godavari
15 60-6F       | Excavator        | Carrizo/Bristol Ridge
15 70-7F       | Excavator        | Stoney Ridge
16 0-F         | Jaguar           | Kabini
16 20-2F       | Jaguar           | Cato
16 30-3F       | Puma             | Beema/Mullins
17 8           | Zen+             | Pinnacle Ridge
17 18          | Zen+             | Picasso
17 0-F         | Zen              | Naples/Summit Ridge
17 10-1F       | Zen              | Raven Ridge
17 20-2F       | Zen              | Dali
17 50-5F       | Zen              |
17 30-3F       | Zen 2            | Rome/Castle Peak
17 40-4F,84    | Zen 2            |
17 60-67       | Zen 2            | Renoir
17 68-6F       | Zen 2            | Lucienne
17 70-7F       | Zen 2            | Matisse
17 90-91,98    | Zen 2            | Van Gogh
17 A0-AF       | Zen 2            | Mendocino
19 0-7         | Zen 3            | Milan
19 8-F         | Zen 3            | Chagall
19 20-2F       | Zen 3            | Vermeer
19 30-3F       | Zen 3            | Trento
19 40-4F       | Zen 3+           | Rembrandt
19 50-5F       | Zen 3            | Cezanne
19 10-17       | Zen 4            | Genoa
19 18-1F       | Zen 4            | Storm Peak
19 60-6F       | Zen 4            | Raphael
19 70-77       | Zen 4            | Phoenix
19 78-7F       | Zen 4            | Phoenix 2         | Zen 4, Zen 4c
19 80-9F       | Zen 4            | MI300
19 A0-AF       | Zen 4            | Bergamo/Siena     | Zen 4c
1A 0-7         | Zen 5            | Turin
1A 8-F         | Zen 5            | Shimada Peak
1A 10-1F       | Zen 5            | Turin Dense       | Zen 5c
1A 20-2F       | Zen 5            | Strix Point       | Zen 5, Zen 5c
1A 40-4F       | Zen 5            | Granite Ridge
1A 60-6F       | Zen 5            | Krackan Point     | Zen 5, Zen 5c
1A 70-7F       | Zen 5            | Strix Halo
1A D0-D7       | Zen 5            |
"""

_CENTAUR = """\
5 4,8-9        | WinChip          |
6 6            | Samuel           | C5A
6 7 0-7        | Samuel 2         | C5B
6 7            | Ezra             | C5C
6 8            | Ezra             | Ezra-T
6 9            | Nehemiah         |
6 A,D          | Esther           |
6 F            | Isaiah           |
6 47           | CNS              |
"""

_ZHAOXIN = """\
6 F,19         | ZhangJiang       |
6 1F           | WuDaoKou         |
7 B,1B,1F      | WuDaoKou         |
7 3B           | LuJiaZui         |
7 5B           | YongFeng         |
7 6B           | ShiJiDaDao       |
"""

TABLES = {
    INTEL: _INTEL,
    AMD: _AMD,
    HYGON: "18 0-2 | Dhyana |",
    CENTAUR: _CENTAUR + _ZHAOXIN,
    ZHAOXIN: _ZHAOXIN,
    "CyrixInstead": "5 2 | 6x86 |\n5 4 | MediaGX |\n6 0 | 6x86MX |",
    "Geode by NSC": "5 4-5,A | Geode |",
    "GenuineTMx86": "5 4 | Crusoe |\nF 2 | Efficeon |",
}


class X86Design:
    """A processor's microarchitecture, its code name, and the designs of its cores."""

    def __init__(self, name: str | None = None, codename: str = "", cores: str = "") -> None:
        designs = cores.split(", ") if cores else [name]
        self.name = name
        self.codename = codename or None
        self.core = designs[0]
        self.small_core = designs[1] if len(designs) > 1 else None
        self.low_power_core = designs[-1] if len(designs) > 1 else None
        self.only_core = None if self.small_core else self.core


def find(vendor: str, family: int | None, model: int | None, stepping: int | None, brand: str) -> X86Design:
    if vendor == CENTAUR and any(mark in brand.upper() for mark in ("ZHAOXIN", "ZX-", "C-QUADCORE")):
        vendor = ZHAOXIN  # whose first cores kept VIA's vendor and signature
    prefix = f"{family or 0:X} "
    for row in TABLES.get(vendor, "").splitlines():
        if row.startswith(prefix):
            signature, *names = map(str.strip, row.split("|"))
            if all(map(_within, signature.split()[1:], (model, stepping))):
                return _by_brand(X86Design(*names), model, brand.upper())
    return X86Design()


def _within(ranges: str, value: int | None) -> bool:
    bounds = [(part.partition("-")[0], part.rpartition("-")[2]) for part in ranges.split(",")]
    return value is not None and any(int(low, 16) <= value <= int(high, 16) for low, high in bounds)


def _by_brand(design: X86Design, model: int | None, brand: str) -> X86Design:
    """The last Whiskey Lakes share a signature with the first Comet Lakes."""
    if design.name == "Comet Lake" and model == 0x8E and any(f"I{tier}-8" in brand for tier in "357"):
        return X86Design("Whiskey Lake", cores="Skylake")
    return design
