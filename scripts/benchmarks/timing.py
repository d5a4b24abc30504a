"""Times one op through a real session, beside its peers and the read limit."""

import functools
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import onnx
import onnxruntime as ort
import torch
from onnx import TensorProto, helper

import ortmetrics as om

Inputs = Sequence[torch.Tensor]

ONNX_TYPES = {
    torch.float32: TensorProto.FLOAT,
    torch.float16: TensorProto.FLOAT16,
    torch.bfloat16: TensorProto.BFLOAT16,
    torch.float64: TensorProto.DOUBLE,
    torch.int8: TensorProto.INT8,
    torch.uint8: TensorProto.UINT8,
    torch.int32: TensorProto.INT32,
    torch.int64: TensorProto.INT64,
    torch.bool: TensorProto.BOOL,
}
TORCH_TYPES = {number: dtype for dtype, number in ONNX_TYPES.items()}

MOST_COPIES = 64


@functools.cache
def rotation_bytes(device: str) -> float:
    """Well past the caches, which on a server's CPU can hold a whole input."""
    files = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    sizes = [int(file.read_text().rstrip("K\n")) << 10 for file in files if device == "cpu"]
    return max(400e6, 4 * max(sizes, default=0))


@dataclass
class Result:
    """Times are medians in microseconds."""

    suite: str
    case: str
    megabytes: float
    ours: float
    limit: float | None  # reading the inputs, or what `limit_name` says
    peers: dict[str, float] = field(default_factory=dict)
    limit_name: str = "read"
    note: str = ""

    def __str__(self) -> str:
        peers = "".join(
            f"  {name} {time:.0f} ({time / self.ours:.1f}x)" for name, time in self.peers.items()
        )
        line = f"{self.case:<46} {self.megabytes:7.1f} MB {self.ours:9.1f} us"
        if self.limit:
            line += f"  {self.limit_name} {self.limit:8.1f} ({self.limit / self.ours:4.0%})"
        return f"{line}{peers}  {self.note}"


@dataclass
class Bench:
    device: str
    seconds: float  # spent on each contender
    compile_peers: bool
    rounds: int  # of each whole job
    folder: Path  # for models and data, which a later run finds again

    def synchronize(self) -> None:
        if self.device == "cuda":
            torch.cuda.synchronize()

    def rotation(self, inputs: Inputs) -> list[Inputs]:
        size = sum(tensor.nbytes for tensor in inputs)
        copies = min(MOST_COPIES, int(rotation_bytes(self.device) // size) + 1)
        return [inputs, *([tensor.clone() for tensor in inputs] for _ in range(copies - 1))]

    def median(self, calls: Sequence[Callable[[], Any]]) -> float:
        """Each call must return only when its work is done."""
        self.synchronize()
        if self.device == "cpu":
            time.sleep(0.05)  # the last contender's threads stop spinning
        for call in calls[-3:]:
            call()
        times: list[float] = []
        deadline = time.perf_counter() + self.seconds
        while len(times) < 3 or time.perf_counter() < deadline:
            call = calls[len(times) % len(calls)]
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        return statistics.median(times) * 1e6

    def time_function(self, function: Callable[..., Any], rotation: Sequence[Inputs]) -> float:
        def call_on(inputs: Inputs) -> Callable[[], Any]:
            return lambda: (function(*inputs), self.synchronize())

        return self.median([call_on(inputs) for inputs in rotation])

    def race(
        self,
        suite: str,
        case: str,
        ours: Callable[[], int],
        scripts: dict[str, Callable[[], int]],
        slack: int = 0,
    ) -> Result:
        """Whole jobs, which take turns. Each returns its count of correct rows.

        The first script is the usual one. `slack` is for rows that rounding may flip.
        """
        jobs = {"ours": ours, **scripts}
        times: dict[str, list[float]] = {name: [] for name in jobs}
        for _ in range(self.rounds):
            answers = {}
            for name, job in jobs.items():
                start = time.perf_counter()
                answers[name] = job()
                times[name].append((time.perf_counter() - start) * 1e6)
            assert max(answers.values()) - min(answers.values()) <= slack, answers
        medians = {name: statistics.median(taken) for name, taken in times.items()}
        return Result(suite, case, 0, medians.pop("ours"), None, medians)

    def read_limit(self, size: int) -> float:
        """`torch.sum` over as many bytes as the op's inputs hold."""
        data = torch.rand(max(size // 4, 1), device=self.device)
        return self.time_function(torch.sum, self.rotation([data]))

    def session(self, model: onnx.ModelProto | Path) -> ort.InferenceSession:
        provider = f"{self.device.upper()}ExecutionProvider"
        options = om.session_options()
        options.log_severity_level = 3
        options.intra_op_num_threads = torch.get_num_threads()
        source = model if isinstance(model, Path) else model.SerializeToString()
        session = ort.InferenceSession(source, options, [provider])
        if session.get_providers()[0] != provider:
            raise SystemExit(f"{provider} is not available")
        return session

    def evaluate(self, model: Path, data: Path, **options: Any) -> int:
        """As a user calls it, on the threads that `session` has."""
        threads = torch.get_num_threads()
        report = om.evaluate(model, data, "top1", device=self.device, threads=threads, **options)
        return report["top1"].correct

    def prepared(self, name: str, make: Callable[[Path], Any]) -> Path:
        """A file or folder, made unless it is there."""
        if not (path := self.folder / name).exists():
            draft = path.with_name(f"draft-{name}")
            make(draft)
            draft.rename(path)
        return path

    def time_graph(
        self,
        nodes: Sequence[onnx.NodeProto],
        outputs: Sequence[onnx.ValueInfoProto],
        rotation: Sequence[Inputs],
        check: Callable[..., None],
    ) -> float:
        """Inputs are named in0, in1, ... Outputs stay on the device, and go to `check` first."""
        graph = helper.make_graph(nodes, "benchmark", declare(rotation[0]), outputs)
        opsets = [helper.make_opsetid("", 18), om.ops.OPSET]
        session = self.session(helper.make_model(graph, opset_imports=opsets, ir_version=9))
        results = {
            output.name: torch.empty(
                [dim.dim_value for dim in output.type.tensor_type.shape.dim],
                dtype=TORCH_TYPES[output.type.tensor_type.elem_type],
                device=self.device,
            )
            for output in outputs
        }

        def call_on(inputs: Inputs) -> Callable[[], Any]:
            binding = session.io_binding()
            named = {f"in{i}": tensor for i, tensor in enumerate(inputs)}
            for bind, tensors in ((binding.bind_input, named), (binding.bind_output, results)):
                for name, t in tensors.items():
                    bind(name, self.device, 0, ONNX_TYPES[t.dtype], tuple(t.shape), t.data_ptr())
            return lambda: session.run_with_iobinding(binding)

        calls = [call_on(inputs) for inputs in rotation]
        self.synchronize()
        calls[0]()
        check(*results.values())
        return self.median(calls)

    def measure(
        self,
        suite: str,
        case: str,
        built: om.ops.Built,
        rotation: Sequence[Inputs],
        check: Callable[..., None],
    ) -> Result:
        size = sum(tensor.nbytes for tensor in rotation[0])
        ours = self.time_graph([built.node], built.outputs, rotation, check)
        return Result(suite, case, size / 1e6, ours, self.read_limit(size))


def declare(inputs: Inputs) -> list[onnx.ValueInfoProto]:
    return [
        helper.make_tensor_value_info(f"in{i}", ONNX_TYPES[tensor.dtype], tuple(tensor.shape))
        for i, tensor in enumerate(inputs)
    ]
