"""Chooses a device, opens sessions on it, and runs them on host or device tensors."""

from ortmetrics._runtime.choice import choose_device
from ortmetrics._runtime.device import Device
from ortmetrics._runtime.probe import cuda_problem
from ortmetrics._runtime.session import RunFailure, Session

__all__ = ["Device", "RunFailure", "Session", "choose_device", "cuda_problem"]
