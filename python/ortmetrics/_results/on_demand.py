"""A mapping that makes each value when it is asked for, as there may be too many to hold."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

_Value = TypeVar("_Value")


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class OnDemand(Mapping[str, _Value]):
    names: Mapping[str, Any]
    make: Callable[[str], _Value]

    def __getitem__(self, name: str) -> _Value:
        return self.make(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return repr(dict(self))
