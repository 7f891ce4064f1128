"""Whose guest an x86 processor is."""

from truecycles.cpu.x86.leaves import Values, bits, text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_HYPERVISORS = {
    "KVMKVMKVM": "KVM",
    "Linux KVM Hv": "KVM",
    "Microsoft Hv": "Hyper-V",
    "VMwareVMware": "VMware",
    "XenVMMXenVMM": "Xen",
    "TCGTCGTCGTCG": "QEMU",
    "VBoxVBoxVBox": "VirtualBox",
    "prl hyperv": "Parallels",
    "lrpepyh  vr": "Parallels",
    "bhyve bhyve": "bhyve",
    "ACRNACRNACRN": "ACRN",
    "QNXQVMBSQG": "QNX",
    "OpenBSDVMM58": "OpenBSD vmm",
    "___ NVMM ___": "NVMM",
    "Jailhouse": "Jailhouse",
}
_MANAGES_CPUS = _NESTED = 12


def host(leaf: "Callable[[int], Values]") -> str | None:
    """The name of the hypervisor, or None on a physical machine."""
    if not bits(leaf(1)[2], 31):
        return None
    # One that imitates Hyper-V gives its own name in the second range.
    signature = text(leaf(0x40000100)[1:]).strip()
    if signature not in _HYPERVISORS:
        signature = text(leaf(0x40000000)[1:]).strip()
    name = _HYPERVISORS.get(signature, signature or "unknown")
    # With VBS or WSL 2, Windows itself runs on Hyper-V, as the root partition, which owns the hardware.
    if name == "Hyper-V" and bits(leaf(0x40000003)[1], _MANAGES_CPUS):
        return name if bits(leaf(0x40000004)[0], _NESTED) else None
    return name
