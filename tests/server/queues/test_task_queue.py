import logging
import threading

from dbos import DBOS

from investigator.infra.db.outages import Interrupted
from investigator.server.queues.task_queue import TaskQueue, TaskType
from tests.support.waiting import eventually

KIND = TaskType("trials", "trial", "try")


def test_work_that_the_queue_dropped_is_queued_again_and_finished_work_is_forgotten(database):
    task_queue, tries, ways_to_drop = TaskQueue(database), [], {"failed": RuntimeError, "left pending": Interrupted}

    def work(name, number):
        tries.append((name, number))
        if way := ways_to_drop.pop(name, None):
            raise way

    def statuses():
        return sorted(task.status for task in DBOS.list_workflows())

    task_queue.open()
    try:
        task_queue.register(KIND, work, 2, poll_seconds=0.05)
        task_queue.launch(lambda: False)
        with database.writing() as connection:
            for name in [*ways_to_drop, "fine"]:
                task_queue.enqueue(connection, KIND, name, 7)
        eventually(lambda: len(tries) == 3 and statuses() == ["ERROR", "PENDING", "SUCCESS"])
        eventually(lambda: task_queue.requeue_dropped() == 0 and statuses() == ["SUCCESS"] * 3)
        assert sorted(tries) == [("failed", 7)] * 2 + [("fine", 7)] + [("left pending", 7)] * 2
        task_queue.forget_finished()
        assert statuses() == []
    finally:
        task_queue.close(0)


def test_work_that_ends_after_the_queue_has_closed_logs_no_error(database, caplog):
    task_queue, began, closed = TaskQueue(database), threading.Event(), threading.Event()

    def work(name, number):
        began.set()
        closed.wait()

    task_queue.open()
    logging.getLogger("dbos").addHandler(caplog.handler)
    try:
        task_queue.register(KIND, work, 1, poll_seconds=0.05)
        task_queue.launch(lambda: False)
        with database.writing() as connection:
            task_queue.enqueue(connection, KIND, "late", 1)
        assert began.wait(30)
    finally:
        before = set(threading.enumerate())
        task_queue.close(0)
        closed.set()
    for thread in before:
        if thread.name.startswith("dbos-executor"):
            thread.join(30)
    logging.getLogger("dbos").removeHandler(caplog.handler)
    assert [record.getMessage() for record in caplog.records if record.levelno >= logging.ERROR] == []
