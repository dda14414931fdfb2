"""The GPU back end: bring the inputs to the card, follow a plan, and wait for the verdict."""

from collections.abc import Sequence
from typing import Any

from study.askap.kernels.samples import CROWDED, MISPLACED
from study.askap.model import Sizes, Solve
from study.askap.plans import degridding, gridding
from study.gpu.arrays import Array
from study.gpu.bus.mailbox import Mailboxes
from study.gpu.bus.parcel import Courier
from study.gpu.bus.transfer import current_queue, finish
from study.gpu.routes import in_two_steps

VARIANTS = ("sorted", "unsorted")
_mailboxes, _courier = Mailboxes(), Courier()


def solver(sizes: Sizes, is_grid: bool, variant: str | None) -> tuple[Solve, int]:
    """A function for contiguous inputs of the right types, and the bytes of its workspace."""
    plan, card = (gridding if is_grid else degridding).plan(sizes, variant), current_queue()[0]
    reserve, wrap = in_two_steps(sizes.shape if is_grid else (sizes.samples,), sizes.dtype)

    def solve(inputs: Sequence[Array]) -> Array | None:
        mailbox = _mailboxes.take(card)
        try:
            start_again = plan(inputs, memory := reserve(), mailbox)
            result = wrap(memory)
            finish()
            if start_again and mailbox.told[CROWDED]:
                mailbox.told[CROWDED] = 0
                start_again(inputs, memory, mailbox)
                finish()
        except BaseException:
            finish()  # no kernel may outlive its mailbox
            raise
        if mailbox.told[MISPLACED]:
            return None
        _mailboxes.give_back(card, mailbox)
        return result

    return solve, plan.bytes


def with_copies(solve: Solve, dtypes: Sequence[Any]) -> Solve:
    """The same function, for inputs that must first be moved or converted."""
    return lambda inputs: solve(_courier.send(inputs, dtypes))
