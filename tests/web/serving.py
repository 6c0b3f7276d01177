"""A page in front of a stand-in station."""

import time
from contextlib import contextmanager

import httpx

from edgeinspect.config.page import PageConfig
from edgeinspect.config.records import RecordsConfig
from edgeinspect.records.journal import Journal
from edgeinspect.web.guards import REQUESTS_PER_S
from edgeinspect.web.server import OperatorPage
from tests.records.made_parts import started


def page_client(url, verify=False):
    """Keeps under the page's rate limit, and reuses no connection that the page may be closing as idle."""
    pause = {"request": [lambda _: time.sleep(1.5 / REQUESTS_PER_S)]}
    limits = httpx.Limits(max_keepalive_connections=0)
    return httpx.Client(base_url=url, timeout=120, trust_env=False, verify=verify, event_hooks=pause, limits=limits)


@contextmanager
def serving(records_folder=None, energy=None, coil_folders=(), **page_settings):
    """Yields the station, with the page's `url` and an `http` client for it."""
    journal = records_folder and Journal(RecordsConfig(folder=records_folder, accepted_every=1))
    page = OperatorPage(
        PageConfig(**{"port": 0, **page_settings}), journal=journal, energy=energy, coil_folders=coil_folders
    )
    with started(*filter(None, (energy, journal, page))) as station, page_client(page.url) as http:
        station.url, station.http = page.url, http
        yield station
