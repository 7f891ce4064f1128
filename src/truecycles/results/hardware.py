"""A typed view of the part of `Machine.processor` that reports use."""

from typing import Annotated

import msgspec

from truecycles.results.bounds import Count
from truecycles.results.records import Machine

_Small = Annotated[int, msgspec.Meta(ge=0, le=2**32)]


class Cache(msgspec.Struct, frozen=True):
    level: _Small | None = None
    type: str | None = None
    size: Count | None = None
    instances: _Small | None = None


class CoreType(msgspec.Struct, frozen=True):
    threads: _Small | None = None
    caches: list[Cache] | None = None


class Hardware(msgspec.Struct, frozen=True):
    architecture: str | None = None
    vendor: str | None = None
    brand: str | None = None
    microarchitecture: str | None = None
    hypervisor: str | None = None
    level: str | None = None
    family: _Small | None = None
    model: _Small | None = None
    cores: _Small | None = None
    threads: _Small | None = None
    core_types: list[CoreType] | None = None

    @property
    def performance_cores(self) -> CoreType:
        return self.core_types[0] if self.core_types else CoreType()

    @property
    def caches(self) -> list[Cache]:
        """Those of the performance cores whose level and size are known."""
        return [cache for cache in self.performance_cores.caches or [] if cache.level and cache.size]


def hardware_of(machine: Machine) -> Hardware:
    """Raises msgspec.ValidationError for a fact of the wrong type, which `load` has already refused."""
    return msgspec.convert(machine.processor, Hardware)
