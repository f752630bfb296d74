"""Where samples come from, and how they decide the range of each value."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from enum import Enum
from typing import Any


class CalibrationMethod(Enum):
    MinMax = 0
    Entropy = 1
    Percentile = 2
    Distribution = 3
    """For float8, which is refused."""


class CalibrationDataReader(ABC):
    """Gives samples one by one. Any object with `get_next` counts as one."""

    @abstractmethod
    def get_next(self) -> Mapping[str, Any] | None:
        """The inputs of the next run by name, or None at the end."""

    @classmethod
    def __subclasshook__(cls, other: type) -> Any:
        is_reader = cls is CalibrationDataReader and callable(getattr(other, "get_next", None))
        return True if is_reader else NotImplemented

    def __iter__(self) -> Iterator[Mapping[str, Any]]:
        return self

    def __next__(self) -> Mapping[str, Any]:
        if (sample := self.get_next()) is None:
            raise StopIteration
        return sample
