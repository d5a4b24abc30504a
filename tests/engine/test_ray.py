import json
import os

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import ortmetrics as om
from support.models import ALL_METRICS, counts, labelled, passthrough

ray = pytest.importorskip("ray")
DATA = labelled(600) | {"site": np.arange(600) % 3}


@pytest.fixture(scope="module")
def dataset():
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # makes Ray bind to loopback
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    ray.init(
        "local",
        num_cpus=3,
        include_dashboard=False,
        log_to_driver=False,
        object_store_memory=200 << 20,
        _node_ip_address="127.0.0.1",
    )
    rows = [dict(zip(DATA, row, strict=True)) for row in zip(*DATA.values(), strict=True)]
    yield ray.data.from_items(rows, override_num_blocks=6)
    ray.shutdown()


def test_two_workers_give_the_single_process_counts_when_one_dies(dataset, tmp_path, monkeypatch):
    from ortmetrics._engine import ray as _ray

    death = tmp_path / "death"

    class Mortal(_ray._Worker):
        blocks = 0

        def __call__(self, block):
            result = super().__call__(block)
            self.blocks += 1
            if self.blocks == 2 and not death.exists():
                death.touch()
                os._exit(1)
            return result

    monkeypatch.setattr(_ray, "_Worker", Mortal)
    options = {"metrics": ALL_METRICS, "group_by": "site", "device": "cpu"}
    spread, single = (
        om.evaluate(passthrough(), dataset, workers=2, **options),
        om.evaluate(passthrough(), DATA, **options),
    )

    assert death.exists() and spread.run.samples == 600
    assert counts(spread) == counts(single) and counts(spread.groups["2"]) == counts(
        single.groups["2"]
    )
    assert (spread["confusion"].value == single["confusion"].value).all()
    assert spread["nll"].value == pytest.approx(single["nll"].value, rel=1e-12)


def test_a_mistake_arrives_as_our_own_error(dataset):
    with pytest.raises(om.DataError, match="no column 'y'"):
        om.evaluate(passthrough(), dataset, label_column="y", workers=1)


def test_class_labels_are_matched_by_name(dataset, tmp_path):
    features = {"label": {"_type": "ClassLabel", "names": ["b", "a"]}}
    table = pa.table({"x": [[1.0, 0.0], [0.0, 1.0]], "label": [1, 0]})
    table = table.replace_schema_metadata(
        {"huggingface": json.dumps({"info": {"features": features}})}
    )
    parquet.write_table(table, tmp_path / "d.parquet")
    rows = ray.data.read_parquet(str(tmp_path / "d.parquet"))
    assert counts(om.evaluate(passthrough(), rows, "top1", classes=["a", "b"], workers=1)) == (2, 2)
