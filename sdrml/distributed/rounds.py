"""Drive the rounds of one call of `deduplicate`, from the client."""

from collections import deque
from collections.abc import Iterator

from distributed import Future

from sdrml.distributed.feeds import Feed, Step
from sdrml.distributed.keyed_shard import ROUNDS_IN_FLIGHT, KeyedShard
from sdrml.distributed.placement import Placement
from sdrml.distributed.referee import judge
from sdrml.memory.matches import Neighbours


class Rounds:
    """Yields each step with its verdicts, or with None if it has no items.

    A round is submitted while the one before it runs, and takes that one's verdicts straight from the referee. So the
    workers never wait for the client.
    """

    def __init__(self, shards: Placement, feed: Feed, least: float, is_repeat: bool) -> None:
        self.shards, self.feed, self.least, self.is_repeat = shards, feed, least, is_repeat
        self.last_verdicts: Neighbours | None = None
        self._open: deque[Step] = deque()
        self._verdicts: deque[Future] = deque()  # of the open steps

    def __iter__(self) -> Iterator[tuple[Step, Neighbours | None]]:
        try:
            for step in self.feed.steps():
                if not len(step.rows):
                    yield from self._close_all_but(0)
                    yield step, None
                    continue
                self._open.append(step)
                self._submit(step)
                yield from self._close_all_but(ROUNDS_IN_FLIGHT - 1)
            yield from self._close_all_but(0)
        finally:
            self._verdicts.clear()  # which cancels them

    def _submit(self, step: Step) -> None:
        last = self._verdicts[-1] if self._verdicts else self.last_verdicts
        proposals = self.shards.submit_to_all(
            KeyedShard.propose, step.part, step.span, self.least, self.is_repeat, last
        )
        arguments = step.part, step.span, self.feed.form, self.least, *proposals
        self._verdicts.append(self.shards.client.submit(judge, *arguments, pure=False))

    def _close_all_but(self, n_open: int) -> Iterator[tuple[Step, Neighbours | None]]:
        while len(self._open) > n_open:
            (self.last_verdicts,) = self.shards.gather(self._submit_again, started=[self._verdicts[0]])
            self._verdicts.popleft()
            yield self._open.popleft(), self.last_verdicts

    def _submit_again(self) -> list[Future]:
        """After a shard has moved. One that has already made a proposal gives the same again."""
        self._verdicts.clear()
        for step in self._open:
            self._submit(step)
        return [self._verdicts[0]]
