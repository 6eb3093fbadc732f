"""The portal's own account of what rented machines have cost."""

from collections.abc import Mapping

from sqlalchemy import func, select

from portal.context import Portal
from portal.store.tables import MachineCost


def add_costs(portal: Portal, costs: Mapping[str, float]) -> float:
    """`costs` is in US dollars, by machine. A machine's only ever grows. Returns what all have cost."""
    with portal.database.transaction() as session:
        for machine, usd in costs.items():
            known = session.get(MachineCost, machine)
            if not known:
                session.add(MachineCost(machine=machine, usd=usd))
            elif usd > known.usd:
                known.usd = usd
        return session.scalar(select(func.sum(MachineCost.usd))) or 0.0
