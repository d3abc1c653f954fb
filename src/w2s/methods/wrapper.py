"""The base class of a method that adds one feature to another method."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from w2s.method import Method, MethodProvenance, MethodSpec, Outputs


@dataclass(frozen=True, eq=False)
class MethodWrapper:
    """Forwards the spec and the provenance of `method`. A subclass adds `process_block`."""

    method: Method

    @cached_property
    def spec(self) -> MethodSpec:
        return self.method.spec

    @property
    def provenance(self) -> MethodProvenance:
        return self.method.provenance


def concatenate_outputs(parts: Sequence[Outputs]) -> Outputs:
    """Join the outputs of consecutive planes. A single part is not copied."""
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
