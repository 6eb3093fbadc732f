"""A log of bounded size."""

import re
import threading

_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b\x0c\x0e-\x1f]")


class Log:
    """Keeps the start and the end of what is written: the middle of a flood explains the least."""

    def __init__(self, most_bytes: int) -> None:
        self._head_size = most_bytes // 4
        self._tail_size = most_bytes - self._head_size
        self._head = bytearray()
        self._tail = bytearray()
        self._dropped = 0
        self._lock = threading.Lock()
        # The log so far of a command that is running on another machine.
        self.elsewhere = ""

    def write(self, chunk: bytes) -> None:
        with self._lock:
            room = self._head_size - len(self._head)
            self._head += chunk[:room]
            self._tail += chunk[room:]
            excess = max(0, len(self._tail) - self._tail_size)
            del self._tail[:excess]
            self._dropped += excess

    def say(self, line: str) -> None:
        self.write(f"[medvqa] {line}\n".encode(errors="replace"))

    def text(self) -> str:
        with self._lock:
            gap = f"\n[medvqa] {self._dropped:,} bytes left out\n".encode() if self._dropped else b""
            raw = bytes(self._head + gap + self._tail) + self.elsewhere.encode()
        lines = _ESCAPES.sub("", raw.decode(errors="replace")).split("\n")
        # A progress bar redraws its line after a carriage return; its last state is enough.
        return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)
