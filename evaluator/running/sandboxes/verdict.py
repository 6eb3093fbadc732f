"""Whose fault it is when a command fails."""

import re

from evaluator.errors import Failed, Reason
from evaluator.running.log import Log
from evaluator.running.sandboxes.command import Ended

# The proxy cannot see inside TLS, so a server's refusal is known only from the client's last words.
_SERVER_TROUBLE = re.compile(
    r"429:? (Too Many Requests|Client Error)|50[0234]:? (Server Error|Internal Server Error|Bad Gateway"
    r"|Service Unavailable|Gateway Time)|HTTP Error (402|429|50[0234])|402:? (Client Error|Payment Required)",
    re.IGNORECASE,
)
_LAST_CHARACTERS = 6000


def require_success(ended: Ended, log: Log, reason: Reason) -> None:
    if ended.refused_hosts:
        log.say(f"Refused, as not on the challenge's list of hosts: {', '.join(ended.refused_hosts)}")
    if ended.status == 0:
        return
    if ended.unreachable_hosts:
        raise Failed(Reason.NETWORK_UNAVAILABLE, f"No connection to {', '.join(ended.unreachable_hosts)}.")
    if ended.went_online and (trouble := _SERVER_TROUBLE.search(log.text()[-_LAST_CHARACTERS:])):
        raise Failed(Reason.NETWORK_UNAVAILABLE, f"It answered {trouble[0]}.")
    raise Failed(reason, f"The exit status was {ended.status}; see the log.")
