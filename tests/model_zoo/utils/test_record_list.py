import json
import pickle
from dataclasses import dataclass

import striate
from striate.model_zoo.utils.record_list import MAX_REPR_ROWS, RecordList

RECORDS = [{"layer": f"block{index}", "interval": [index, index + 0.5], "count": index} for index in range(100)]


def test_record_list_behaves_as_plain_list():
    records = RecordList(RECORDS)
    assert records == RECORDS
    assert json.loads(json.dumps(records)) == RECORDS
    assert pickle.loads(pickle.dumps(records)).to_pandas().shape == (100, 4)


def test_to_pandas_splits_interval():
    table = RecordList(RECORDS).to_pandas()
    assert list(table) == ["layer", "low", "high", "count"]
    assert table.iloc[3].tolist() == ["block3", 3, 3.5, 3]


def test_objects_are_converted_by_summary():
    @dataclass
    class Estimate:
        value: float

        def summary(self):
            return {"doubled": 2 * self.value}

    assert RecordList([Estimate(1), Estimate(2)]).to_pandas()["doubled"].tolist() == [2, 4]


def test_only_repr_is_truncated():
    records = RecordList(RECORDS)
    assert repr(records).count("block") == MAX_REPR_ROWS
    assert "100 rows" in repr(records)
    assert str(records).count("block") == records._repr_html_().count("block") == 100
    assert repr(RecordList()) == "[]"


def test_html_escapes_text():
    assert "&lt;b&gt;" in RecordList([{"layer": "<b>"}])._repr_html_()


def test_layers_and_catalogues_convert_to_pandas():
    assert striate.layers("pixels@16px").to_pandas()["features"].iloc[0] == 3 * 16**2
    assert "pixels" in striate.list_catalogue("models").to_pandas()["id"].tolist()
