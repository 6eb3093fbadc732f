"""Which Hub tokens may be left with a Space or a runner."""

from evaluator.errors import Failed, InputError, Reason
from evaluator.hub import Hub

READS_GATED = "read the public gated repos that the account can access"


def require_narrow_token(hub: Hub, variable: str, right: str) -> str:
    """Returns its account. `right` is all that it needs to be allowed."""
    fix = f"Make a fine-grained token at {hub.endpoint}/settings/tokens that may only {right}."
    try:
        user = hub.whoami()
    except Failed as error:
        if error.failure.reason != Reason.TOKEN_REFUSED:
            raise
        raise InputError(f"The Hub refuses {variable}. {error.failure.detail} {fix}") from None
    token = user.get("auth", {}).get("accessToken")
    if not token:
        raise InputError(f"{variable} is a login, and a copy of that expires within 30 days. {fix}")
    if token.get("role") not in ("fineGrained", "read"):
        raise InputError(f"{variable} has all the rights of {user['name']}. {fix}")
    if right == READS_GATED and token.get("fineGrained", {}).get("canReadGatedRepos") is False:
        raise InputError(f"{variable} cannot read gated repos. {fix}")
    return str(user["name"])


def require_right(hub: Hub, variable: str, permission: str, *, owner: str, to: str) -> None:
    """For a right that cannot be tried without a cost. `to` says what it allows."""
    rights = hub.whoami()["auth"]["accessToken"].get("fineGrained", {})
    scopes = [
        scope
        for scope in rights.get("scoped", [])
        if scope["entity"].get("name", "").lower() == owner.lower()
    ]
    if not any(permission in scope["permissions"] for scope in scopes):
        raise InputError(
            f"{variable} may not {to} for {owner}. Allow that at {hub.endpoint}/settings/tokens."
        )
