"""Makes a scheduler's SIGTERM and a closed terminal's SIGHUP act as Ctrl-C."""

import signal
from types import FrameType

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Stop:
    """The first signal interrupts the work. Only Ctrl-C interrupts the saving of its result."""

    def __init__(self) -> None:
        self._received: int | None = None
        self.is_saving = False

    def listen(self) -> None:
        for number in _SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, self._handle)

    @property
    def exit_status(self) -> int | None:
        """As a shell reports a process that the signal ended."""
        return self._received and 128 + self._received

    def _handle(self, number: int, frame: FrameType | None) -> None:
        is_first = self._received is None
        self._received = self._received or number
        if (is_first and not self.is_saving) or (not is_first and number == signal.SIGINT):
            raise KeyboardInterrupt


stop = Stop()
