"""Runs the pipeline on real threads. The workers also extract, and the caller delivers and commits."""

from collections.abc import Generator, Iterable, Iterator
from threading import Condition, Lock, Thread

from eovkit.ledger.transaction import Block, Transaction
from eovkit.ledger.verdict import BlockOutcome
from eovkit.validation.pipeline import Job, Pipeline
from eovkit.wire.identity.keys import Verified

_JOBS_A_TURN = 16
"""A turn of the lock often costs a switch of threads, which takes longer than a job."""


def run_threaded(
    pipeline: Pipeline, blocks: Iterable[Block], workers: int, lookahead: int
) -> Generator[BlockOutcome, None, None]:
    shared = SharedPipeline(pipeline)
    threads = [Thread(target=shared.work, name=f"validator-{number}", daemon=True) for number in range(workers)]
    for thread in threads:
        thread.start()
    try:
        for block in blocks:
            shared.deliver(block)
            yield from shared.commit_down_to(lookahead - 1)
        yield from shared.commit_down_to(0)
    finally:
        shared.stop()
        for thread in threads:
            thread.join()


def are_prechecked(transactions: Iterable[Transaction]) -> bool:
    """Whether other processes have checked their signatures. For the rest, more threads would only queue."""
    return any(one.creator and isinstance(one.creator.signature, Verified) for one in transactions)


class SharedPipeline:
    """Holds the one lock under which the pipeline's shared state changes."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline
        self.lock = Lock()
        self.work_waits = Condition(self.lock)
        self.block_decided = Condition(self.lock)
        self.stopped = False
        self.failure: BaseException | None = None

    def deliver(self, block: Block) -> None:
        with self.lock:
            self.pipeline.deliver(block)
            if not (self.pipeline.jobs and are_prechecked(block.transactions)):
                self.work_waits.notify()

    def commit_down_to(self, backlog: int) -> Iterator[BlockOutcome]:
        while len(self.pipeline.inbox) > backlog:
            with self.lock:
                self.block_decided.wait_for(lambda: self.failure or self.pipeline.can_commit())
            if self.failure:
                # A storage fault must halt the peer. Turning it into a code would fork the ledger.
                raise self.failure
            outcome = self.pipeline.commit()
            with self.lock:
                self.pipeline.clean_up()
            yield outcome

    def work(self) -> None:
        jobs: list[Job] = []
        try:
            while jobs := self.exchange(jobs):
                for job in jobs:
                    self.pipeline.read_store(job)
                for job in jobs:
                    self.pipeline.decide(job)
        except BaseException as error:
            with self.lock:
                self.failure = error
                self.block_decided.notify()

    def exchange(self, finished: list[Job]) -> list[Job]:
        """Hand in some jobs and take the oldest that are ready, in one turn of the lock."""
        pipeline, ready = self.pipeline, self.pipeline.graph.ready
        with self.lock:
            for job in finished:
                pipeline.apply(job)
                pipeline.remove(job)
            if finished and pipeline.can_commit():
                self.block_decided.notify()
            while not self.stopped:
                # Looking no further ahead than it takes to find work keeps the graph small.
                while len(ready) <= _JOBS_A_TURN and pipeline.can_extract():
                    pipeline.extract()
                if jobs := [pipeline.claim(position) for position in ready[:_JOBS_A_TURN]]:
                    for job in jobs:
                        pipeline.read_dirty(job)
                    if ready and not are_prechecked(job.footprint.transaction for job in jobs):
                        self.work_waits.notify()
                    return jobs
                self.work_waits.wait()
        return []

    def stop(self) -> None:
        with self.lock:
            self.stopped = True
            self.work_waits.notify_all()
