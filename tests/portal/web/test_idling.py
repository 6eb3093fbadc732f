import asyncio

from tests.support.web import Site


def test_gradios_queue_is_not_polled(portal):
    async def tasks():
        return [task.get_coro().__qualname__ for task in asyncio.all_tasks()]

    with Site(portal).client() as client:
        running = client.portal.call(tasks)
    assert running and not [name for name in running if name.startswith("Queue.")]
