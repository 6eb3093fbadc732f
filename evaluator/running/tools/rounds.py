"""Counts each row's rounds of calls, and records them. Neither is up to the agent."""

import threading
from collections.abc import Sequence
from typing import Any

from evaluator.running.tools.arguments import WrongCall, checked_arguments, is_too_deep
from evaluator.running.tools.process import Functions, ToolFailed
from evaluator.running.tools.trajectory import TrajectoryWriter

MOST_CALLS_A_ROUND = 16
_LONGEST_NAME = 80


class Rounds:
    """`origins` gives, for each index that the agent may name, the row that the functions answer for."""

    def __init__(
        self, functions: Functions, origins: Sequence[int], steps: int, trajectory: TrajectoryWriter
    ) -> None:
        self.schemas, self.steps = functions.schemas, steps
        self._functions, self._origins, self._trajectory = functions, origins, trajectory
        self._used = [0] * len(origins)
        self._lock = threading.Lock()

    def take(self, index: object, calls: Sequence[tuple[Any, Any]]) -> list[dict[str, Any]]:
        """A result for each call, which is a name and its arguments."""
        if type(index) is not int or not 0 <= index < len(self._used):
            return _errors(calls, f"The index must be a row's, from 0 to {len(self._used) - 1}.")
        # They would break a parser of ours, which would then pass for a tool's fault.
        if any(is_too_deep(part) for call in calls for part in call):
            return _errors(calls, "The arguments are nested too deeply.")
        with self._lock:
            self._used[index] += 1
            step = self._used[index]
            if step > self.steps:
                results = _errors(calls, f"This row has used its {self.steps} rounds of calls. Answer now.")
                # Only the first try is recorded, since a script could go on for ever.
                if step == self.steps + 1:
                    self._record(index, step, calls[0], results[0])
                return results
            results = [self._result(index, step, call) for call in calls[:MOST_CALLS_A_ROUND]]
        too_many = f"A round may have {MOST_CALLS_A_ROUND} calls, so this one was not made."
        return results + _errors(calls[MOST_CALLS_A_ROUND:], too_many)

    def _result(self, index: int, step: int, call: tuple[Any, Any]) -> dict[str, Any]:
        name, arguments = call
        try:
            checked = checked_arguments(self.schemas, name, arguments)
            result = self._functions.call(self._origins[index], name, checked)
        except WrongCall as error:
            result = {"error": str(error)}
        except ToolFailed as error:
            self._record(index, step, call, {"error": error.failure.detail})
            raise
        self._record(index, step, call, result)
        return result

    def _record(self, index: int, step: int, call: tuple[Any, Any], result: dict[str, Any]) -> None:
        self._trajectory.add(index, step, str(call[0])[:_LONGEST_NAME], call[1], result)


def _errors(calls: Sequence[object], message: str) -> list[dict[str, Any]]:
    return [{"error": message} for _ in calls]
