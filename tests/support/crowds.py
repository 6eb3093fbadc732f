"""A portal with many teams, served from the test's own process so that the test can add scores."""

import socket
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import uvicorn

from portal.accounts.teams import rename_team
from portal.opening import open_portal
from portal.queue.leases import DatabaseQueue
from portal.settings import Settings
from tests.support.challenges import large_challenge, right_on, with_metrics
from tests.support.hub import StandInHub
from tests.support.portals import Driver
from tests.support.servers import until
from tests.support.web import Site

LONG = "University Hospital Institute of Imaging Informatics, team "
NAMES = [
    *(f"{LONG}A", f"{LONG}B", "北京医学影像人工智能联合实验室第一研究小组", "Équipe Médicale de Tromsø"),
    *("فريق التصوير الطبي", "Лаборатория зрения", "서울 의료 영상 연구실", "W" * 60),
    *(f"Team {number}" for number in range(1, 53)),
]
ABOUT = """about = '''
# Welcome

Questions on **chest radiographs** from St. Olav and two other hospitals. The second sentence is long.

| Milestone | Date | Radiographs | Notes |
| --- | --- | --- | --- |
| Registration | 2030-01-15 | 120,000 | Open to all research groups, whether or not they took part before |
'''"""
METRICS = '"accuracy", "f1", "gi/bleu", "gi/rouge1", "gi/rouge2", "gi/rougeL", ' + ", ".join(
    f'{{ id = "accuracy", name = "accuracy_{number}", only = {{ question_type = "type {number}" }} }}'
    for number in range(3)
)


@contextmanager
def served_here(challenge, folder, **settings):
    """Nothing runs in its background: the test's driver does the runners' work, and the scoring."""
    with StandInHub() as hub, socket.create_server(("127.0.0.1", 0)) as listener:
        chosen = Settings(organizers=("chair",), **hub.environment, **settings)
        with open_portal(challenge, folder / "state", settings=chosen) as portal:
            driver, site = Driver(portal, DatabaseQueue(portal, folder / "inputs"), hub), Site(portal)
            server = uvicorn.Server(uvicorn.Config(site.app, log_config=None, timeout_graceful_shutdown=1))
            (thread := threading.Thread(target=server.run, args=([listener],), daemon=True)).start()

            def score(user, share):
                submission = driver.scored(driver.user(user), right_on(share, driver.pushed))
                site.leaderboards.refresh()
                return submission

            try:
                until(lambda: server.started)
                url = f"http://127.0.0.1:{listener.getsockname()[1]}"
                yield SimpleNamespace(url=url, site=site, driver=driver, score=score)
            finally:
                server.should_exit = True
                thread.join()


@contextmanager
def crowd(folder):
    """Sixty teams, the first named the best. Their users are user0, user1 and so on."""
    task = 'accepts = ["repo", "file"]\nlabels = ["slice", "volume"]'
    challenge = with_metrics(large_challenge(folder / "challenge", task=task, top=ABOUT), METRICS)
    with served_here(challenge, folder) as served:
        driver = served.driver
        for number, name in enumerate(NAMES):
            rename_team(driver.portal, user := driver.user(f"user{number}"), name)
            driver.scored(user, right_on(0.9 - number / 100, number))
        served.site.leaderboards.refresh()
        yield served
