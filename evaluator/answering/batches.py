"""Which questions are asked together, and how many fit."""

from collections.abc import Hashable, Sequence

import torch

from .questions import Question

# On a processor, larger batches gain nothing.
_CPU_IMAGES, _CPU_ROWS = 4, 16
_GPU_ROWS = 128
_SHARE_OF_FREE_MEMORY = 0.8

# The positions of the questions on one image.
Group = list[int]


def groups_of(questions: Sequence[Question]) -> list[Group]:
    """The longest prompts come first, so that batches need little padding and memory runs out early."""
    by_scan: dict[Hashable, Group] = {}
    for position, question in enumerate(questions):
        by_scan.setdefault(question.scan, []).append(position)
    return sorted(by_scan.values(), key=lambda group: -max(len(questions[row].prompt) for row in group))


class BatchSize:
    """On a GPU it starts with one image, and grows by what that took of the memory."""

    def __init__(self, device: "torch.device", most_images: int) -> None:
        self._device, self._is_measuring = device, device.type == "cuda"
        self.rows = _GPU_ROWS if self._is_measuring else _CPU_ROWS
        self._most_images = most_images or (_GPU_ROWS if self._is_measuring else _CPU_IMAGES)
        self.images = 1 if self._is_measuring else self._most_images

    def first_batch(self, groups: Sequence[Group]) -> list[Group]:
        batch: list[Group] = []
        rows = 0
        for group in groups[: self.images]:
            rows += len(group)
            if batch and rows > self.rows:
                break
            batch.append(group)
        return batch

    def start_measuring(self) -> None:
        if self._is_measuring:
            torch.cuda.reset_peak_memory_stats(self._device)

    def grow_after(self, images: int) -> None:
        if not self._is_measuring:
            return
        at_rest = torch.cuda.memory_allocated(self._device)
        used = max(1, torch.cuda.max_memory_allocated(self._device) - at_rest)
        free = torch.cuda.mem_get_info(self._device)[0] + torch.cuda.memory_reserved(self._device) - at_rest
        self.images = max(1, min(self._most_images, int(images * _SHARE_OF_FREE_MEMORY * free / used)))
        self._is_measuring = False

    def shrink_after(self, batch: Sequence[Group]) -> bool:
        """For a batch that has run out of memory. False if it cannot be any smaller."""
        self._is_measuring = False
        torch.cuda.empty_cache()
        rows = min(self.rows, sum(map(len, batch)))
        if len(batch) > 1:
            self.images = len(batch) // 2
        else:
            self.rows = max(1, rows // 2)
        return len(batch) > 1 or rows > 1
