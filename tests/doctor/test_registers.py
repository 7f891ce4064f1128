"""The PMU's control registers, decoded."""

from truecycles.doctor import registers

INTEL, AMD = (int.from_bytes(vendor, "little") for vendor in (b"Genu", b"Auth"))


def script_msrs(monkeypatch, values):
    def read(cpu, address):
        if address not in values:
            raise OSError(5, "no such register")
        return values[address]

    monkeypatch.setattr(registers, "read_msr", read)


def test_intel_registers_are_decoded(kernel, monkeypatch):
    kernel.cpuid |= {0: (22, INTEL, 0, 0), 0xA: (0x0304, 0, 0, 0)}
    values = {
        0x186: 0x53003C,
        0x187: 0x0285412E,
        0x188: 0,
        0x189: 1,
        0x38E: 1 << 63 | 1 << 33,
        0x38F: 0x100000005,
    }
    script_msrs(monkeypatch, values)
    assert {register.address: register.meaning for register in registers.read_registers(0)} == {
        0x186: "enabled, event 0x3c, umask 0x00, user, kernel, interrupt",
        0x187: "disabled, event 0x2e, umask 0x41, user, edge, invert, counter mask 2",
        0x188: "unused",
        0x38E: "overflowed or raised: fixed 1, condition changed",
        0x38F: "enabled: general 0, general 2, fixed 0",
    }


def test_amd_registers_lie_elsewhere_and_missing_ones_are_left_out(kernel, monkeypatch):
    kernel.cpuid |= {0: (13, AMD, 0, 0), 0x80000001: (0, 0, 1 << 23, 0)}
    script_msrs(monkeypatch, {0x186: 1, 0xC0010202: 0x1_0041_008E})
    (register,) = registers.read_registers(0)
    assert (register.name, register.meaning) == ("event select 1", "enabled, event 0x18e, umask 0x00, user")
