"""Loads and saves models without reading their external weights."""

import filecmp
import itertools
import mmap
import os
import shutil
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError

from ortmetrics._errors import ModelError, OptionError
from ortmetrics._files import replacing
from ortmetrics._graph import in_place
from ortmetrics._read_files import ReadFiles

Model = str | os.PathLike[str] | onnx.ModelProto

_ORT_FORMAT_MARK = b"ORTM"  # its FlatBuffers file identifier
_LARGE_FILE_BYTES = 1 << 22


def read_model(model: Model, to_run: bool = False) -> tuple[onnx.ModelProto, Path | None, str]:
    """A private copy of the model, its path, and a checksum of its file.

    With `to_run`, large weights stay in the file.
    """
    if not isinstance(model, str | os.PathLike | onnx.ModelProto):
        raise OptionError(f"a model is a path or a ModelProto, not {type(model).__name__}")
    path = None if isinstance(model, onnx.ModelProto) else Path(model)
    try:
        if path and to_run and path.stat().st_size > _LARGE_FILE_BYTES:
            with in_place.mapped(path, stamp := in_place.stamp_of(path)) as data:
                proto, checksum = _parsed(data, path, stamp), zlib.crc32(data)
        else:
            content = path.read_bytes() if path else model.SerializeToString()  # type: ignore[union-attr]
            proto, checksum = _parsed(content, path, ""), zlib.crc32(content)
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from None
    except DecodeError:
        raise ModelError(f"{path} is not an ONNX model, or is truncated") from None
    except ValueError as error:
        raise ModelError(f"a model over 2 GB must be given as a path: {error}") from None
    if not proto.graph.output or not proto.opset_import:
        raise ModelError(f"{path or 'the model'} has no graph or no opset; it may be truncated")
    if proto.graph.sparse_initializer:
        raise ModelError("models with sparse initializers are not supported")
    return proto, path, f"{checksum:08x}"


def _parsed(content: bytes | mmap.mmap, path: Path | None, stamp: str) -> onnx.ModelProto:
    if content[4:8] == _ORT_FORMAT_MARK:
        raise ModelError(
            f"{path} is in ONNX Runtime's .ort format, which cannot be grafted; give the .onnx "
            "file that it was made from"
        )
    if isinstance(content, bytes):
        return onnx.ModelProto.FromString(content)
    assert path
    return in_place.parse_around_weights(content, path.name, stamp)


def to_ir(proto: onnx.ModelProto) -> ir.Model:
    """onnx-ir has no map type, which a ZipMap outputs. Such types are set aside for `to_proto`."""
    map_types = {}
    for info in _declarations(proto):
        if "map_type" in (
            info.type.WhichOneof("value"),
            info.type.sequence_type.elem_type.WhichOneof("value"),
        ):
            map_types[info.name] = info.type.SerializeToString()
            info.ClearField("type")
    try:
        model = ir.from_proto(proto)
    except Exception as error:
        raise ModelError(f"the model is malformed: {error.__cause__ or error}") from None
    model.meta["map_types"] = map_types
    return model


def to_proto(model: ir.Model) -> onnx.ModelProto:
    proto = ir.to_proto(model)
    map_types = model.meta.get("map_types", {})
    for info in _declarations(proto):
        if info.name in map_types:
            info.type.ParseFromString(map_types[info.name])
    return proto


def weight_locations(model: onnx.ModelProto) -> Iterator[onnx.StringStringEntryProto]:
    """The entry that names the file of each external tensor."""
    nodes = itertools.chain(model.graph.node, *(function.node for function in model.functions))
    for tensor in itertools.chain(model.graph.initializer, _tensors_in(nodes)):
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            yield from (entry for entry in tensor.external_data if entry.key == "location")


def files_of(model: onnx.ModelProto, path: Path | None) -> list[Path]:
    """The model's own file, if it has one, and those of its external weights."""
    locations = {entry.value for entry in weight_locations(model)}
    return [*([path] if path else []), *(_folder_of(path) / name for name in locations)]


def pin_weights(model: onnx.ModelProto, path: Path | None) -> None:
    """Replaces each weight location with its real, absolute path, once that is known to be safe."""
    files: dict[str, str] = {}
    for entry in weight_locations(model):
        if entry.value not in files:
            files[entry.value] = str(_weight_file(entry.value, path))
        entry.value = files[entry.value]


def inline_weights_of_nodes(model: onnx.ModelProto) -> None:
    """Reads in the pinned weights that constants and subgraphs hold."""
    for tensor in _tensors_in(model.graph.node):
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            (entry,) = (entry for entry in tensor.external_data if entry.key == "location")
            folder, entry.value = os.path.split(entry.value)
            onnx.external_data_helper.load_external_data_for_tensor(tensor, folder)
            tensor.data_location = onnx.TensorProto.DEFAULT
            del tensor.external_data[:]


def confine_weights(model: onnx.ModelProto, path: Path | None) -> None:
    """For a model that is not run, whose weights need not exist."""
    for location in {entry.value for entry in weight_locations(model)}:
        _confined(location, path)


def save_model(
    model: onnx.ModelProto, source: Path | None, target: Path, reads: ReadFiles | None = None
) -> None:
    """Beside its source, a model shares the weights. Elsewhere, it takes a copy of them."""
    entries = list(weight_locations(model))
    files = {name: _weight_file(name, source) for name in {entry.value for entry in entries}}
    protected = [*files.values(), *([source] if source else [])]
    if target.exists() and any(target.samefile(file) for file in protected):
        raise OptionError(f"saving to {target} would overwrite the source model or its weights")
    if reads:
        reads.check_output(target)
    if target.parent.resolve() != _folder_of(source).resolve():
        copies = {name: _copy_beside(file, Path(name).name, target) for name, file in files.items()}
        for entry in entries:
            entry.value = copies[entry.value]
    with replacing(target) as draft:
        draft.write_bytes(model.SerializeToString())


def _declarations(proto: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    return [*proto.graph.input, *proto.graph.value_info, *proto.graph.output]


def _tensors_in(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.TensorProto]:
    for attribute in itertools.chain.from_iterable(node.attribute for node in nodes):
        yield from (attribute.t, *attribute.tensors)
        yield from (attribute.sparse_tensor.values, attribute.sparse_tensor.indices)
        for graph in (attribute.g, *attribute.graphs):
            yield from graph.initializer
            yield from (part for s in graph.sparse_initializer for part in (s.values, s.indices))
            yield from _tensors_in(graph.node)


def _folder_of(path: Path | None) -> Path:
    return path.parent if path else Path()


def _confined(location: str, path: Path | None) -> Path:
    folder = _folder_of(path)
    # In the Hugging Face cache, the model and its weights are both links into one other folder.
    allowed = [folder.resolve(), *([path.resolve().parent] if path else [])]
    file = (folder / location.replace("\0", "")).resolve()
    climbs = Path(location).is_absolute() or ".." in Path(location).parts
    if climbs or not any(file.is_relative_to(root) for root in allowed):
        raise ModelError(f"the model's weights at {location!r} are outside its folder")
    return file


def _weight_file(location: str, path: Path | None) -> Path:
    file = _confined(location, path)
    if not file.is_file():
        advice = "" if path else "; give the model as a path, so that they can be found"
        raise ModelError(
            f"the model's weights are missing: no file {_folder_of(path) / location}{advice}"
        )
    return file


def _copy_beside(file: Path, name: str, target: Path) -> str:
    """Never replaces a file, which another model may depend on."""
    names = itertools.chain([name], (f"{target.name}.{n}.data" for n in itertools.count(1)))
    for copy in map(target.with_name, names):
        if copy == target or copy.is_symlink():
            continue
        if not copy.exists():
            with replacing(copy) as draft:
                shutil.copyfile(file, draft)
            break
        if filecmp.cmp(file, copy, shallow=False):
            break
    return copy.name
