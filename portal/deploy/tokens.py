"""The tokens that a Space is given. Whoever can change its code can read them, so each may do one thing."""

from evaluator.errors import InputError
from evaluator.hub import Hub
from evaluator.tokens import READS_GATED, require_narrow_token

STORAGE_TOKEN = "MEDVQA_STORAGE_TOKEN"
# A secret cannot be read back, so this variable says that the Space has one which was checked.
STORAGE_ACCOUNT = "MEDVQA_STORAGE_ACCOUNT"


def how_to_get_storage_token(storage: str) -> str:
    return (
        f"The Space needs a token of its own. Make a fine-grained one at {Hub().endpoint}/settings/tokens "
        f"that may only read and write the data set {storage}."
    )


def check_storage_token(token: str, storage: str, space: str) -> str:
    """Returns its account."""
    hub, right = Hub(token=token), f"read and write the data set {storage}"
    account = require_narrow_token(hub, STORAGE_TOKEN, right)
    if not hub.can("write", f"datasets/{storage}"):
        raise InputError(f"{STORAGE_TOKEN} may not write to {storage}. Edit it, so that it may {right}.")
    if hub.can("write", f"spaces/{space}"):
        raise InputError(f"{STORAGE_TOKEN} may also change {space}. Edit it, so that it may only {right}.")
    return account


def check_challenge_token(token: str, storage: str) -> None:
    hub = Hub(token=token)
    require_narrow_token(hub, "MEDVQA_CHALLENGE_TOKEN", READS_GATED)
    if hub.can("read", f"datasets/{storage}"):
        raise InputError(
            f"MEDVQA_CHALLENGE_TOKEN can read {storage}, which holds the answers. Runners get this "
            f"token too, so it may only {READS_GATED}."
        )
