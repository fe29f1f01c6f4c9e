"""A scheduler is judged by what it releases and when, however it gets there."""

import pytest

from eovkit.api import Nonconforming, load_vectors
from eovkit.areas.pipeline.profile import Add, Finish, Released, Schedule, Wait

VECTORS = load_vectors(profiles=["scheduling", "full-scheduling"])


class OneAtATime:
    """It knows nothing of keys."""

    answers = (Add, Finish, Wait)

    def ask(self, request, reply):
        if isinstance(request, Schedule):
            self.queue, self.busy = [], False
        elif isinstance(request, Add):
            self.queue += [(request.block, slot) for slot in range(len(request.transactions))]
        self.busy &= not isinstance(request, Finish)
        if self.busy or not self.queue or not isinstance(request, self.answers):
            return Released()
        self.busy = True
        return Released(self.take())

    def take(self):
        return (self.queue.pop(0),)


class Lazy(OneAtATime):
    answers = Wait


class Backwards(OneAtATime):
    def take(self):
        return (self.queue.pop(),)


class Twice(OneAtATime):
    def take(self):
        return super().take() * 2


class Asleep(OneAtATime):
    answers = Add


@pytest.mark.parametrize("scheduler", [OneAtATime, Lazy])
def test_a_scheduler_that_releases_one_transaction_at_a_time_conforms(scheduler):
    assert len(VECTORS) > 200
    for vector in VECTORS:
        vector.check(scheduler())


@pytest.mark.parametrize(("scheduler", "kind"), [(Backwards, "early"), (Twice, "unknown"), (Asleep, "stuck")])
def test_a_scheduler_that_releases_early_twice_or_never_is_caught(scheduler, kind):
    with pytest.raises(Nonconforming) as caught:
        VECTORS[0].check(scheduler())
    assert caught.value.kind == kind
