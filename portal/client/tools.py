"""The portal's tools, for a rehearsal on a participant's own machine. Their code and data stay there."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from evaluator.errors import MedVQAError
from evaluator.running.tools.arguments import Schema
from evaluator.running.tools.process import ToolFailed
from portal.client.api import Client, RateLimited


class PortalTools:
    def __init__(self, client: Client, task: int, positions: Sequence[int]) -> None:
        """`positions` has, for each index of the inputs here, the row's position in the portal's sample."""
        self._client, self._route, self._positions = client, f"/tasks/{task}/tools", positions
        self.schemas: list[Schema] = client.get(self._route)
        # The rehearsal's second try repeats the sample's rows.
        self._post = lru_cache(maxsize=4096)(self._post_once)

    def call(self, index: int, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        request = {"row": self._positions[index], "name": name, "arguments": arguments}
        try:
            return dict(json.loads(self._post(json.dumps(request))))
        except MedVQAError as error:
            raise ToolFailed(str(error)) from None

    # A quick script passes the portal's limit of requests a minute.
    @retry(
        retry=retry_if_exception_type(RateLimited),
        wait=wait_fixed(2),
        stop=stop_after_delay(90),
        reraise=True,
    )
    def _post_once(self, request: str) -> bytes:
        headers = {"Content-Type": "application/json"}
        return self._client.request("POST", f"{self._route}/call", content=request, headers=headers).content
