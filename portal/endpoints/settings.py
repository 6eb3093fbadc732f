"""What an organizer says of an endpoint."""

import os
from typing import Annotated, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from evaluator.chat import ENDPOINT_KEY, Endpoint
from evaluator.errors import Failed, Reason
from evaluator.inference.spending import Price

Dollars = Annotated[float, Field(ge=0, le=1e6)]


def key_variables() -> list[str]:
    """Those that are set."""
    return sorted(name for name, key in os.environ.items() if name.startswith(ENDPOINT_KEY) and key)


class EndpointSettings(BaseModel):
    """They are stored with its submission, and hold no key."""

    model_config = ConfigDict(str_strip_whitespace=True)

    url: str = Field(
        max_length=500, description="Of an OpenAI-compatible API, such as https://example.org/v1"
    )
    model: str = Field(min_length=1, max_length=200, description="Its name at the endpoint")
    key_variable: str = Field("", description=f"The portal's variable that holds the key: {ENDPOINT_KEY}…")
    may_get_private: bool = Field(False, description="Whether the private split may be sent there too")
    price_in: Dollars = Field(0, description="For a million tokens of prompt")
    price_out: Dollars = Field(0, description="For a million tokens of reply")
    budget_usd: Dollars = Field(0, description="For all runs of this submission")

    @field_validator("url")
    @classmethod
    def _holds_no_key(cls, url: str) -> str:
        address = urlsplit(url)
        if address.scheme not in ("http", "https") or not address.hostname or address.port == 0:
            raise ValueError("give an address such as https://example.org/v1")
        if "@" in address.netloc or dict(parse_qsl(address.query)).keys() - {"api-version"}:
            raise ValueError("the address is stored, so it must hold no key, and no query but api-version")
        return url

    @field_validator("key_variable")
    @classmethod
    def _is_meant_for_endpoints(cls, name: str) -> str:
        """Or the form could send any of the portal's secrets anywhere."""
        if name and not (name.startswith(ENDPOINT_KEY) and name.isidentifier()):
            raise ValueError(f"give the name of a variable that begins with {ENDPOINT_KEY}, and not the key")
        return name

    @model_validator(mode="after")
    def _has_budget(self) -> Self:
        if any(self.price) and not self.budget_usd:
            raise ValueError("an endpoint with a price needs a budget")
        return self

    @property
    def price(self) -> Price:
        return Price(self.price_in, self.price_out)

    def endpoint(self) -> Endpoint:
        if self.key_variable and not os.getenv(self.key_variable):
            raise Failed(Reason.ENDPOINT_REFUSED, f"Set {self.key_variable} on the portal, and restart it.")
        return Endpoint(self.url, self.model, self.key_variable)
