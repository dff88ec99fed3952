from dbos import DBOS

from investigator.worker.durable import Durable, Interrupted, Kind
from tests.support.waiting import eventually

KIND = Kind("trials", "trial", "try")


def test_work_that_the_queue_dropped_is_queued_again_and_finished_work_is_forgotten(database):
    durable, tries, ways_to_drop = Durable(database), [], {"failed": RuntimeError, "left pending": Interrupted}

    def work(name, number):
        tries.append((name, number))
        if way := ways_to_drop.pop(name, None):
            raise way

    def statuses():
        return sorted(each.status for each in DBOS.list_workflows())

    durable.open()
    try:
        durable.register(KIND, work, 2, poll_seconds=0.05)
        durable.launch(lambda: False)
        with database.writing() as connection:
            for name in [*ways_to_drop, "fine"]:
                durable.enqueue(connection, KIND, name, 7)
        eventually(lambda: len(tries) == 3 and statuses() == ["ERROR", "PENDING", "SUCCESS"])
        eventually(lambda: durable.mend() == 0 and statuses() == ["SUCCESS"] * 3)
        assert sorted(tries) == [("failed", 7)] * 2 + [("fine", 7)] + [("left pending", 7)] * 2
        durable.forget_finished()
        assert statuses() == []
    finally:
        durable.close(0)
