"""The fields of a run, and the second pair that its steps write: what both back ends keep."""

from typing import Any

from study.gpu.arrays import Array
from study.stencil.model import Tissue

Fields = tuple[Array, Array]


class State:
    """The caller's own fields can serve as the first state. They are then never written."""

    tissue: Tissue
    make: Any  # an empty array, from a shape and a type
    fields: Fields
    borrowed: bool
    spare: Fields | None = None

    def vacant(self) -> Fields:
        """Two fields to write. They are made late, so that a short run needs fewer."""
        spare, self.spare = self.spare, None
        shape, dtype = self.tissue.shape, self.tissue.dtype
        return spare or (self.make(shape, dtype), self.make(shape, dtype))

    def move_to(self, fields: Fields) -> None:
        """Make these the state."""
        self.spare = None if self.borrowed else self.fields
        self.fields, self.borrowed = fields, False

    def relay(self, turns: int) -> tuple[Array, ...]:
        """The state, a spare pair and the next state, for turns that write the last two by turns.

        The last turn writes the next state, which this now is. No turn writes what it reads.
        """
        source, first = self.fields, self.vacant()
        self.move_to(first)
        if turns == 1:
            return *source, *first, *first
        second = self.vacant()
        self.fields, self.spare = (first, second) if turns % 2 else (second, first)
        return *source, *self.spare, *self.fields

    def writable(self) -> Fields:
        """The fields, copied first if they are still the caller's."""
        if self.borrowed:
            self.move_to((self.fields[0].copy(), self.fields[1].copy()))
        return self.fields
