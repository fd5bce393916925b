import json

import pytest
from pipelines import dataset

CHAIN = {"chain": dataset(poll_interval="20ms")}


def screen(**keys):
    return {"screen": {"type": "print", "from": "chain", **keys}}


def rows_of(run):
    return [json.loads(line) for line in run.stdout.split("\n")[:-1]]


def test_sampling_counts_across_batches(pipeline):
    run = pipeline.run_job(screen(sample_every=7, batch_size=10))
    assert [row["id"] for row in rows_of(run)] == [each.id for each in pipeline.all_transfers()][
        ::7
    ]


@pytest.mark.parametrize("keys", [{}, {"parallelism": 4, "batch_size": 5}, {"sample_every": 3}])
def test_the_run_ends_after_exactly_so_many_rows(pipeline, penstock, keys):
    run = penstock("run", pipeline.write(screen(num_records_before_stop=37, **keys)))
    assert run.returncode == 0, run.stderr
    assert len(rows_of(run)) == len({row["id"] for row in rows_of(run)}) == 37
    assert "warning" not in run.stderr


def test_the_last_row_ends_the_run_without_another(pipeline, penstock):
    count = len(pipeline.all_transfers())
    run = penstock("run", pipeline.write(screen(num_records_before_stop=count)))
    assert (run.returncode, len(rows_of(run))) == (0, count)


def test_in_the_background_it_then_completes(pipeline, penstock, wait_until):
    def standing():
        return json.loads(penstock("get", "test", "--json").stdout)

    try:
        assert penstock("apply", pipeline.write(screen(num_records_before_stop=3))).returncode == 0
        wait_until(lambda: standing()["state"] == "completed")
        assert standing()["crashes"] == 0
        assert penstock("logs", "test").stdout.count("_gs_op") == 3
    finally:
        penstock("delete", "test")


def test_a_reorg_prints_the_orphans_as_deletes(pipeline):
    before = len(pipeline.all_transfers())
    orphans = len(pipeline.node.transfers(29, 30))
    run = pipeline.start(screen(), sources=CHAIN)
    run.wait_until(lambda: len(rows_of(run)) == before)
    pipeline.fork(2)
    replacements = [each.id for each in pipeline.node.transfers(29, 31)]
    run.wait_until(lambda: len(rows_of(run)) >= before + orphans + len(replacements))

    rows = rows_of(run)
    deletes = [row | {"_gs_op": "d"} for row in reversed(rows[before - orphans : before])]
    assert rows[before : before + orphans] == deletes != []
    assert [row["id"] for row in rows[before + orphans :]] == replacements
