import asyncio
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from starlette.responses import Response

from edgeinspect.config.loading import default_config
from edgeinspect.config.page import PageConfig
from edgeinspect.core.errors import ConfigError
from edgeinspect.core.status import Fault
from edgeinspect.web import guards, rate_limiter
from edgeinspect.web.server import OperatorPage
from tests.line.stand_in import make_certificate
from tests.web.serving import serving

JSON = {"Content-Type": "application/json"}
LOGIN = ("operator", "größer: 8 chars")


@pytest.fixture(scope="module")
def station():
    with serving() as station:
        station.raise_fault(Fault("jam", "A jam.", "Clear it.", latched=True))
        yield station


@pytest.mark.parametrize(
    ("headers", "body", "status"),
    [
        ({**JSON, "Origin": "http://other.example"}, b"{}", 403),
        ({**JSON, "Origin": "http://127.0.0.1:1"}, b"{}", 403),
        ({**JSON, "Origin": "null"}, b"{}", 403),
        ({**JSON, "Sec-Fetch-Site": "same-site"}, b"{}", 403),
        ({**JSON, "Host": "rebound.example", "Origin": "http://rebound.example"}, b"{}", 421),
        ({**JSON, "Host": "localhost.rebound.example"}, b"{}", 421),
        ({**JSON, "Host": "[nonsense"}, b"{}", 421),
        ({"Content-Type": "text/plain; application/json"}, b"{}", 415),
        ({}, b"", 415),
        (JSON, b" " * 5000, 413),
        (JSON, iter([b"{}"]), 413),
    ],
)
def test_a_foreign_or_oversized_request_changes_nothing(station, headers, body, status):
    reply = station.http.post("/api/faults/reset", headers=headers, content=body)
    assert (reply.status_code, list(reply.json()), list(station.faults)) == (status, ["error"], ["jam"])


def test_another_site_may_link_to_the_page_and_no_more(station):
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    page = station.http.get("/", headers=link)
    assert page.status_code == 200 and "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]
    assert station.http.get("/", headers={**link, "Sec-Fetch-Dest": "iframe"}).status_code == 403
    assert station.http.get("/api/parts.csv", headers=link).status_code == 403
    assert station.http.get("/api/faults/reset").status_code == 404
    assert station.http.get("/%2e%2e/server.py").status_code == 404


def test_a_rate_limit_refills_with_time_and_is_each_clients_own(monkeypatch):
    now = [100.0]
    monkeypatch.setattr(rate_limiter, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    guard = guards.RequestGuard(Response(), None, ())

    async def ask(client, count):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(guard, client=(client, 1))) as http:
            return [(await http.get("http://[::1]/healthz")).status_code for _ in range(count)]

    def statuses(client, count):
        with ThreadPoolExecutor(1) as pool:  # The browser tests leave an event loop running on this thread.
            return pool.submit(asyncio.run, ask(client, count)).result()

    assert statuses("a", 402) == [200] * 400 + [429] * 2
    assert statuses("b", 1) == [200]
    now[0] += 0.5
    assert statuses("a", 51) == [200] * 50 + [429]


@pytest.mark.parametrize("page", [{"host": "0.0.0.0"}, {"host": "::"}, {"host": "192.0.2.1"}, {"names": ["line2"]}])
def test_a_page_that_others_can_reach_needs_a_login(page):
    with pytest.raises(ConfigError, match="needs a login"):
        default_config(page=page)


def test_a_login_over_tls_guards_all_but_the_health_check(tmp_path):
    (tmp_path / "password").write_bytes(f"\ufeff{LOGIN[1]}\r\n".encode())
    certificate, key = make_certificate(tmp_path, "station", "IP:127.0.0.1")
    settings = {"password_file": tmp_path / "password", "tls_certificate": certificate, "tls_key": key}
    with serving(names=("Line2.example",), **settings) as station:
        http = station.http
        assert station.url.startswith("https://127.0.0.1:")
        assert {http.get(path).status_code for path in ("/", "/metrics", "/api/status", "/js/main.js")} == {401}
        assert http.post("/api/recipe", json={"number": 2}).status_code == 401
        assert "healthy" in http.get("/healthz").json()
        assert http.get("/metrics", auth=LOGIN, headers={"Host": "line2.example:80"}).status_code == 200
        guesses = [http.get("/", auth=("operator", f"guess {n}")).status_code for n in range(30)]
        assert guesses[:10] == [401] * 10 and 429 in guesses and 200 not in guesses


@pytest.mark.parametrize(
    ("content", "key", "message"),
    [
        (b"short\n", "password_file", "at least 8"),
        ("long enough".encode("utf-16"), "password_file", "UTF-8"),
        (b"not PEM", "tls_key", "PEM certificate"),
    ],
)
def test_a_bad_secret_stops_the_start(tmp_path, content, key, message):
    (tmp_path / "file").write_bytes(content)
    keys = [key, "tls_certificate"] if key == "tls_key" else [key]
    with pytest.raises(ConfigError, match=message):
        OperatorPage(PageConfig(port=0, **dict.fromkeys(keys, tmp_path / "file")))


def test_a_port_in_use_is_named(station):
    with pytest.raises(ConfigError, match="Choose another port"):
        OperatorPage(PageConfig(port=httpx.URL(station.url).port))
