"""The ranges of saved numbers, which keep arithmetic on a loaded file finite."""

from typing import Annotated

from msgspec import Meta

Amount = Annotated[float, Meta(ge=0, le=1e30)]
Signed = Annotated[float, Meta(ge=-1e30, le=1e30)]
Positive = Annotated[float, Meta(ge=1e-30, le=1e30)]
Count = Annotated[int, Meta(ge=0, le=2**62)]
