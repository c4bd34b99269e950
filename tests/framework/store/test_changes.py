from framework.store import changes, queries
from placement.model.jobs import Uri
from tests.fixtures.stores import finished, waiting


def test_an_upgrade_takes_uris_out_of_the_reasons_that_were_stored(database):
    uri = "https://ann:s3cret@host/file"
    new = waiting("j", uris=(Uri(uri),))
    old = finished(new, 1)._replace(reason=f"no {uri}")
    with database.writing() as db:
        changes.add(db, [new])
        changes.save(db, [old.with_latest(old.attempts[0]._replace(reason=f"no {uri}"))])
        changes.save_all_again(db)
        record = queries.get(db, ["j"])["j"]
    assert (record.reason, record.attempts[0].reason) == ("no URI 1", "no URI 1")
    assert record.job.uris[0].value == uri
