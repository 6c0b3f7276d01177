"""Named users, their roles and their record, on a real station."""

import json
import signal
import ssl

import pytest

from edgeinspect.app.users import Users
from edgeinspect.config.loading import load_config
from edgeinspect.config.page import PageConfig
from edgeinspect.core.changes import PLC, Actor
from edgeinspect.core.errors import ConfigError
from edgeinspect.core.status import Fault
from edgeinspect.web.certificate import ensure_certificate
from tests.stations import running
from tests.waiting import wait_until
from tests.web.real_station import Served
from tests.web.serving import page_client

ANNA, OLE, SHARED = ("Anna", "größer: 8 chars"), ("ole", "ole's password"), ("operator", "shared password")
SHELL = Actor("command", "root")


@pytest.fixture(scope="module")
def station(tmp_path_factory):
    folder = tmp_path_factory.mktemp("station")
    (folder / "password").write_text(SHARED[1])
    with Served(folder, "{port: 0, https: true, password_file: password}") as station:
        trusting = ssl.create_default_context(cafile=folder / "edgeinspect.certificate.pem")
        with page_client(station.url, trusting) as station.http:
            for (name, password), role, by in ((ANNA, "engineer", SHARED), (OLE, "operator", ANNA)):
                user = {"name": name, "password": password, "role": role}
                assert station.http.post("/api/users", json=user, auth=by).status_code == 200
                station.http.cookies.clear()
            yield station


def changes(station):
    events = station.http.get("/api/events?changes=true&limit=500", auth=OLE).json()["events"]
    return [tuple(event["details"][key] for key in ("user", "from", "what", "old", "new")) for event in events]


@pytest.mark.parametrize(("login", "status"), [(None, 401), (OLE, 403), (SHARED, 403)])
def test_only_an_engineer_manages_the_station(station, login, status):
    http, posted = station.http, ("users", "users/change", "users/remove", "versions/back", "restore")
    assert {http.get(f"/api/{path}", auth=login).status_code for path in ("users", "backup")} == {status}
    assert {http.post(f"/api/{path}", json={"name": "ole"}, auth=login).status_code for path in posted} == {status}
    assert http.get("/metrics", auth=login).status_code == (200 if login else 401)


def test_secrets_are_hashed_and_private(station):
    for name in ("edgeinspect.users.json", "edgeinspect.key.pem"):
        assert (station.folder / name).stat().st_mode & 0o077 == 0
    assert OLE[1] not in (station.folder / "edgeinspect.users.json").read_text() + str(changes(station))


def test_each_change_says_who_from_where_and_what_it_was(station, cli):
    http = station.http
    wait_until(lambda: changes(station) and http.get("/api/parts/1", auth=OLE).is_success, 60)
    assert http.post("/api/parts/1/review", json={"review": "wrong"}, auth=OLE).is_success
    assert cli("records", 1, "--mark", "right", cwd=station.folder).returncode == 0
    first = http.post("/api/recipe", json={"number": 2}, auth=OLE).json()["recipe"]["checksum"][:8]
    station.config.write_text(station.config.read_text().replace("name: lid", "name: lid, min_score: 0.3"))
    station.process.send_signal(signal.SIGHUP)
    wait_until(lambda: (None, "signal", "recipe 2", {"min_score": None}, {"min_score": 0.3}) in changes(station), 60)
    assert {
        ("operator", "page", "user anna", None, "engineer"),
        ("ole", "page", "review of part 1", None, "wrong"),
        (Actor.at_the_shell().user, "command", "review of part 1", "wrong", "right"),
        ("ole", "page", "running recipe", f"1, cap ({first})", f"2, lid ({first})"),
    } <= {change for change in changes(station) if not isinstance(change[3], dict)}
    listed = cli("records", "--changes", "--json", cwd=station.folder).stdout.splitlines()
    assert "ole (page 127.0.0.1): review of part 1: none -> wrong" in [json.loads(line)["message"] for line in listed]


def test_a_session_ends_at_logout_and_with_a_new_password(station):
    http, users = station.http, Users(station.folder / "edgeinspect.users.json", None)
    users.add("eve", "engineer", "first password", SHELL)
    assert http.post("/api/login", json={"name": "eve", "password": OLE[1]}, auth=OLE).status_code == 403
    for end in (lambda: http.post("/api/logout", json={}), lambda: users.change("eve", SHELL, password="another one")):
        reply = http.post("/api/login", json={"name": "eve", "password": "first password"}, auth=OLE)
        assert all(word in reply.headers["set-cookie"] for word in ("HttpOnly", "Secure", "SameSite=strict"))
        assert http.get("/api/me", auth=OLE).json()["name"] == "eve"
        end()
        http.cookies = reply.cookies
        assert http.get("/api/me").status_code == 401
    assert http.get("/api/me", auth=("eve", "first password")).status_code == 401


def test_a_damaged_users_file_lets_nobody_in(station):
    path = station.folder / "edgeinspect.users.json"
    whole = path.read_bytes()
    path.write_bytes(whole[:50])
    statuses = [station.http.get("/api/users", auth=login).status_code for login in (None, SHARED, ANNA)]
    path.write_bytes(whole)
    assert statuses == [503] * 3 and station.http.get("/api/users", auth=ANNA).is_success


def test_the_plc_is_named_for_its_reset_and_its_coil(tmp_path):
    with running(load_config(Served(tmp_path, "false").config)) as (station, heard):
        station.raise_fault(Fault("jam", "A jam.", "Clear it.", latched=True))
        for _ in range(2):
            station.reset_faults(by=PLC)
            station.start_coil("7", by=PLC)
    said = [event.message for event in heard.events if event.kind == "change"]
    assert said == ["PLC: latched faults: jam -> none", "PLC: coil: none -> 7"]


def test_the_command_makes_the_login_that_a_reachable_page_needs(tmp_path, cli):
    (path := tmp_path / "edgeinspect.yaml").write_text("page: {host: 0.0.0.0}\n")
    with pytest.raises(ConfigError, match="needs a login"):
        load_config(path)
    assert cli("users", "add", "Anna", input="long enough\r\n").returncode == 0
    assert load_config(path).page.uses_https and not PageConfig().uses_https
    users = Users(tmp_path / "edgeinspect.users.json", None)
    assert users.roles() == {"anna": "engineer"}
    for refused, message in (
        (lambda: users.change("anna", SHELL, role="operator"), "needs an engineer"),
        (lambda: users.remove("anna", Actor("page", "anna")), "needs an engineer"),
        (lambda: users.add("a:b", "operator", "long enough", SHELL), "no colon"),
        (lambda: users.add("bo", "operator", "short", SHELL), "8 to 200"),
    ):
        with pytest.raises(ConfigError, match=message):
            refused()
    assert users.roles() == {"anna": "engineer"}


def test_a_certificate_is_kept_until_it_lacks_a_name_or_its_key(tmp_path):
    def made(*names):
        ensure_certificate(tmp_path / "certificate", tmp_path / "key", names)
        return (tmp_path / "certificate").read_bytes()

    first = made("line3.example", "192.0.2.1")
    assert made("Line3.example") == first != (second := made("prüfung.example"))
    (tmp_path / "key").write_text("")
    assert made("prüfung.example") != second
