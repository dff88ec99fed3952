from investigator.server.queues.heartbeat import SilenceTracker


def test_a_replica_is_silent_once_its_count_stands_still_and_an_outage_counts_against_no_one():
    watch = SilenceTracker(15)
    assert watch.silent({"a": 1, "b": 7}, 100) == set()
    assert watch.silent({"a": 2, "b": 7}, 114) == set()
    assert watch.silent({"a": 2, "b": 7, "new": 0}, 115) == {"b"}
    watch.restart()
    assert watch.silent({"a": 2, "new": 0}, 500) == set()
    assert watch.silent({"a": 3, "new": 0}, 515) == {"new"}
