"""The GPU back end: bring the inputs to the card, follow a plan, and wait for the verdict."""

from collections.abc import Callable, Sequence

from study.askap.kernels.samples import MISPLACED
from study.askap.model import Sizes
from study.askap.plans import degridding, gridding
from study.gpu.arrays import Array
from study.gpu.mailbox import Mailboxes
from study.gpu.routes import in_two_steps
from study.gpu.transfer import current_queue, finish

VARIANTS = ("sorted", "unsorted")
_mailboxes = Mailboxes()


def solver(
    sizes: Sizes, is_grid: bool, variant: str | None
) -> tuple[Callable[[Sequence[Array]], Array | None], int]:
    """A function of the five inputs that gives None if a sample is misplaced, and its workspace."""
    plan, card = (gridding if is_grid else degridding).plan(sizes, variant), current_queue()[0]
    reserve, wrap = in_two_steps(sizes.shape if is_grid else (sizes.samples,), sizes.dtype)

    def solve(inputs: Sequence[Array]) -> Array | None:
        mailbox = _mailboxes.take(card)
        try:
            plan(inputs, memory := reserve(), mailbox)
            result = wrap(memory)
        finally:
            finish()  # even after an error, no kernel may outlive its mailbox
        if mailbox.told[MISPLACED]:
            return None
        _mailboxes.give_back(card, mailbox)
        return result

    return solve, plan.bytes
