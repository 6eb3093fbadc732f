"""Rented machines, as the settings describe them."""

from pathlib import Path

from evaluator.errors import InputError
from evaluator.hub import Hub
from evaluator.running.budget import GB, Budget
from evaluator.running.job import Needs
from evaluator.running.places.hosted.account import Account, AddCosts
from evaluator.running.places.hosted.executor import Hosting
from evaluator.running.places.hosted.place import Hosted
from evaluator.running.places.hosted.vm import RestingVms
from evaluator.tokens import require_narrow_token, require_right
from portal.settings import Settings

# A Space is evicted past 50 GB, whatever its disk says is free.
_CACHE_GB_ON_A_SPACE = 15


def hosted_place(
    settings: Settings, hub: Hub, folder: Path, needs: Needs, *, portal: str, runner: str, add_costs: AddCosts
) -> Hosted:
    """`portal` names what the budget belongs to."""
    account = paying_account(settings, portal=portal, runner=runner, add_costs=add_costs)
    cache_gb = min(settings.cache_gb, _CACHE_GB_ON_A_SPACE) if settings.space_host else settings.cache_gb
    hosting = Hosting(account, hub, folder, Budget(cache_gb * GB), RestingVms())
    return Hosted(hosting, needs, budget_usd=settings.hosted_budget_usd or 0, slots=settings.hosted_slots)


def paying_account(
    settings: Settings, *, portal: str = "", runner: str = "", add_costs: AddCosts = lambda costs: 0
) -> Account:
    """With the defaults it belongs to no portal, and serves only to check the settings."""
    if not settings.hosted_token:
        raise InputError("Set MEDVQA_HOSTED_TOKEN to a fine-grained token that may start and manage Jobs.")
    if not settings.hosted_budget_usd:
        raise InputError("Say how much may be spent in all, with --budget_usd or MEDVQA_HOSTED_BUDGET_USD.")
    token = settings.hosted_token.get_secret_value()
    return Account(token, settings.hosted or "", settings.hosted_namespace, portal, runner, add_costs)


def check_hosting(settings: Settings) -> str:
    """It rents nothing."""
    account = paying_account(settings)
    hub = Hub(token=account.token, endpoint=settings.hf_endpoint)
    payer = require_narrow_token(hub, "MEDVQA_HOSTED_TOKEN", "start and manage Jobs")
    require_right(hub, "MEDVQA_HOSTED_TOKEN", "job.write", owner=account.namespace or payer, to="start Jobs")
    account.check()
    account.settle()
    return f"{account.flavor} costs {account.namespace or payer} ${account.cost(3600):,.2f} an hour"
