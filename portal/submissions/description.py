"""What participants are told of the challenge."""

import hashlib
from pathlib import Path

from pydantic import BaseModel

from evaluator.challenge.config import Config
from evaluator.challenge.sample import pack_sample
from evaluator.items import Split
from portal.accounts.actors import Actor
from portal.accounts.registration import require_registered
from portal.context import Portal


class Description(BaseModel):
    config: Config
    # By the number of each task that is open.
    hidden_rows: dict[int, int]
    # Whom a gated repo must grant access to. None if the portal reads ungated repos alone.
    hub_account: str | None


def describe(portal: Portal) -> Description:
    challenge = portal.challenge
    return Description(
        # The seed would tell which images of a published data set are in which split.
        config=challenge.config.model_copy(update={"seed": 0}),
        hidden_rows={task.number: len(challenge.hidden_items(task.number)) for task in challenge.ready_tasks},
        hub_account=portal.hub.account,
    )


def sample_of(portal: Portal, actor: Actor, task: int) -> Path:
    if not actor.is_organizer:
        with portal.database.reading() as session:
            require_registered(portal, session, actor)
    chosen = portal.task(task, accepting="repo")
    version = hashlib.sha256(
        f"{portal.challenge.checksum(task, Split.SAMPLE)} {chosen.extra_columns}".encode()
    )
    if not (path := portal.database.path.parent / "cache" / f"{task}-{version.hexdigest()}.zip").exists():
        pack_sample(portal.challenge, chosen, path)
    return path
