"""Challenges and runners whose base environment comes from a loopback index."""

import json
from dataclasses import replace

from evaluator.challenge.folder import Challenge
from evaluator.locking import make_lock
from evaluator.running.sandboxes.base import private_folder
from tests.support.challenges import small_challenge


def challenge_with_base(folder, *requirements, top=""):
    small_challenge(folder, top=top)
    file = folder / "challenge.toml"
    file.write_text(file.read_text().replace('["numpy", "pillow"]', json.dumps(requirements)))
    return Challenge(folder)


def new_runner(machine, folder):
    """The machine with nothing built, so that no other test's index has a say."""
    return replace(machine, folder=private_folder(folder))


def lock_of(asked, machine, *, earlier=None, records=()):
    return make_lock(asked, machine, allowed_hosts=(), earlier=earlier, records=records, is_trusted=True)
