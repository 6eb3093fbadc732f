"""What differs from one deployment of a challenge to the next. It all comes from the environment."""

from typing import Annotated, Self

from pydantic import Field, PositiveFloat, PositiveInt, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from evaluator.errors import InputError
from evaluator.patterns import matching


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="MEDVQA_", env_ignore_empty=True, frozen=True, populate_by_name=True
    )

    # Hub user names or account ids. An id is safer: a name that is given up can be taken by someone else.
    organizers: Annotated[tuple[str, ...], NoDecode] = ()
    public_url: (
        Annotated[str, matching(r"https?://[^/]+/?", "an address with no path, such as https://example.org")]
        | None
    ) = None
    # Whoever knows it can sign in as anyone. By default one is made and kept in the data folder.
    session_secret: SecretStr | None = Field(None, min_length=32)
    lease_seconds: PositiveFloat = 60
    retry_seconds: PositiveFloat = 5
    # Lets anyone upload a file, as medvqa 0.15 does. Of each only a name and a repo ID are kept.
    old_client: bool = False

    # A folder, or hf://datasets/owner/name.
    storage: str | None = None
    storage_token: SecretStr | None = None
    # False leaves all submissions to runners.
    worker: bool = True
    cache_gb: PositiveFloat = 500
    # On a Space, how much of the large outputs is kept on the disk as well as in the storage.
    outputs_gb: PositiveFloat = 10
    # Requests a minute from one address, of those who are not signed in.
    visitor_rate: PositiveInt = 3000

    # The flavor of Hugging Face Sandbox in which the portal's own worker runs jobs.
    hosted: str | None = None
    hosted_token: SecretStr | None = None
    hosted_budget_usd: PositiveFloat | None = None
    hosted_namespace: str | None = None
    hosted_slots: PositiveInt = 2

    # Named as the Hub names them, and as a Space supplies them.
    hf_token: SecretStr | None = Field(None, validation_alias="HF_TOKEN")
    hf_endpoint: str = Field("https://huggingface.co", validation_alias="HF_ENDPOINT")
    oauth_client_id: str | None = Field(None, validation_alias="OAUTH_CLIENT_ID")
    oauth_client_secret: SecretStr | None = Field(None, validation_alias="OAUTH_CLIENT_SECRET")
    openid_provider_url: str = Field("https://huggingface.co", validation_alias="OPENID_PROVIDER_URL")
    space_host: str | None = Field(None, validation_alias="SPACE_HOST")

    @field_validator("organizers", mode="before")
    @classmethod
    def _split(cls, names: str | tuple[str, ...]) -> list[str]:
        return (names if isinstance(names, str) else " ".join(names)).replace(",", " ").lower().split()

    @property
    def url(self) -> str | None:
        """The address that browsers use, where a proxy hides it from the server."""
        if self.public_url:
            return self.public_url.rstrip("/")
        return f"https://{self.space_host.split(',')[0]}" if self.space_host else None

    @property
    def token(self) -> str | None:
        return self.hf_token.get_secret_value() if self.hf_token else None

    @property
    def token_for_storage(self) -> str | None:
        return self.storage_token.get_secret_value() if self.storage_token else None

    @property
    def storage_repo(self) -> str | None:
        repo_id = (self.storage or "").removeprefix("hf://datasets/")
        return repo_id if self.storage and repo_id != self.storage else None

    def with_hosting(self, flavor: str, budget_usd: float | None, slots: int | None = None) -> Self:
        """What a command's flags say replaces the variables."""
        given = {"hosted": flavor, "hosted_budget_usd": budget_usd, "hosted_slots": slots}
        return self.model_copy(update={name: value for name, value in given.items() if value})

    @classmethod
    def from_environment(cls) -> Self:
        try:
            return cls()
        except ValidationError as error:
            names = [
                (str(problem["loc"][0]), problem["msg"].removeprefix("Value error, "))
                for problem in error.errors()
            ]
            lines = [f"{name if name.isupper() else 'MEDVQA_' + name.upper()}: {why}." for name, why in names]
            raise InputError(" ".join(lines)) from None
