"""Large weights stay in the model's file until ONNX Runtime copies them."""

import onnx
import onnxruntime as ort
import pytest

import ortmetrics as om
from ortmetrics._engine.evaluation import Evaluation
from ortmetrics._graph import in_place, model_files
from support.models import labelled, linear, save

WIDE = {"features": 300, "classes": 5000}  # 6 MB
DATA = labelled(40, **WIDE)


@pytest.fixture
def path(tmp_path):
    return save(linear(**WIDE), tmp_path)


def test_parsing_around_the_weights_loses_nothing(path):
    proto, _, checksum = model_files.read_model(path, to_run=True)
    assert proto.ByteSize() < 100_000 and checksum == model_files.read_model(path)[2]
    ((name, stamp),) = in_place.files_in_place(proto).items()
    with in_place.mapped(path, stamp) as data:
        in_place.read_in(proto, name, data)
    for tensor in proto.graph.initializer:
        tensor.ClearField("metadata_props")
        tensor.ClearField("data_location")
    assert proto == onnx.load(path)


@pytest.mark.parametrize(
    "options", [{}, {"session_options": ort.SessionOptions()}, {"chunk_rows": 8}]
)
def test_the_result_and_the_identity_are_those_of_the_whole_model(device, path, options):
    whole, found = (
        om.evaluate(m, DATA, "nll", device=device, **options) for m in (onnx.load(path), path)
    )
    assert found.to_dict() | {"model": None} == whole.to_dict()
    assert om.validate(path, DATA, "nll", device=device, **options).ok


@pytest.mark.parametrize("chunk_rows", [0, 8])
def test_beside_a_model_with_external_weights(path, tmp_path, chunk_rows):
    (tmp_path / "other").mkdir()
    other = tmp_path / "other" / "model.onnx"
    onnx.save(linear(**WIDE), other, save_as_external_data=True)
    for pair in ((path, other), (other, path), (path, path)):
        assert om.compare(*pair, DATA, chunk_rows=chunk_rows).kl.value == 0


@pytest.mark.parametrize("kept", [0.1, 0.999999])
def test_a_truncated_file(path, kept):
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(om.ModelError, match="truncated"):
        om.evaluate(path, DATA)


def test_a_file_that_changes_before_the_session_opens_is_refused(path):
    evaluation = Evaluation([path], "nll", {})
    evaluation.tasks[0].model.identity.fingerprint({})
    onnx.save(linear(**WIDE, seed=1, batch="another"), path)
    with pytest.raises(om.ModelError, match="changed while it was being read"):
        evaluation.run(DATA)


def test_a_file_may_change_once_the_session_is_open(path):
    evaluation = Evaluation([path], "nll", {})
    before = evaluation.run(DATA)
    path.write_bytes(b"")
    assert evaluation.run(DATA) == before
