from datetime import UTC, datetime, timedelta, timezone

import pytest
import sqlalchemy as sa

from investigator.infra.db.prepared import PreparedStatement
from investigator.infra.db.schema import receipts

TIMES = [datetime(2026, 3, 1, tzinfo=UTC), datetime(1971, 1, 1, 0, 30, 0, 7, timezone(timedelta(hours=2)))]


@pytest.mark.parametrize("time", TIMES, ids=str)
def test_it_writes_and_reads_a_time_just_as_sqlalchemy_does(database, time):
    with database.writing() as connection:
        PreparedStatement(sa.insert(receipts)).rows(connection, digest="prepared", time=time)
        connection.execute(sa.insert(receipts).values(digest="usual", time=time))
        query = sa.select(receipts).where(receipts.c.time == sa.bindparam("at")).order_by(receipts.c.digest).limit(5)
        expected = [("prepared", time), ("usual", time)]
        assert (
            PreparedStatement(query).rows(connection, at=time)
            == connection.execute(query, {"at": time}).all()
            == expected
        )


def test_its_errors_are_sqlalchemys(database):
    insert = PreparedStatement(sa.insert(receipts))
    with pytest.raises(sa.exc.IntegrityError), database.writing() as connection:
        for _ in range(2):
            insert.rows(connection, digest="same", time=TIMES[0])
