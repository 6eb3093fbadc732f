"""The way from the light install to the full one."""

import json
import shlex
from importlib import metadata

from portal.distribution import FULL_ARCHIVE, LIGHT_ARCHIVE


def full_install() -> str:
    """The command, with the portal that this install came from. The installer has noted that (PEP 610)."""
    notes = (
        distribution.read_text("direct_url.json")
        for distribution in metadata.distributions(name="medvqa-portal")
    )
    source = json.loads(next(filter(None, notes), "{}")).get("url", "")
    is_portals = source.endswith(f"/api/v1/{LIGHT_ARCHIVE}")
    folder = source.removesuffix(LIGHT_ARCHIVE) if is_portals else "PORTAL/api/v1/"
    return f"pip install {shlex.quote(folder + FULL_ARCHIVE)}"
