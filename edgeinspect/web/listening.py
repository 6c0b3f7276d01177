"""Opens the page's socket, and finds its logins and its certificate."""

import os
import socket
from ipaddress import ip_address
from pathlib import Path

from edgeinspect.app.users import SHORTEST_PASSWORD, read_users
from edgeinspect.config.loading import USUAL_PLACES
from edgeinspect.config.page import NEEDS_LOGIN, PageConfig, users_path
from edgeinspect.core.errors import SettingError
from edgeinspect.system.state_file import state_path


class PageSocket:
    """A listening socket, with all that is needed to guard it. A mistake in the settings raises SettingError."""

    def __init__(self, config: PageConfig, config_path: Path | None) -> None:
        self.login = _read_login(config)
        self.users_file = users_path(config_path.absolute()) if config_path else None
        has_users = self.users_file and read_users(self.users_file)
        if config.others_can_reach and not (self.login or has_users):
            raise SettingError(("page",), NEEDS_LOGIN)
        self.tls_files = _tls_files(config, config_path) if config.uses_https else None
        self.socket = _listen(config)
        self.url = f"{'https' if self.tls_files else 'http'}://{_shown_host(config)}:{self.socket.getsockname()[1]}/"


def _listen(config: PageConfig) -> socket.socket:
    family = socket.AF_INET6 if ip_address(config.host).version == 6 else socket.AF_INET
    try:
        return socket.create_server((config.host, config.port), family=family, backlog=128)
    except OSError as error:
        raise SettingError(
            ("page", "port"),
            f"The page cannot listen on {config.host}, port {config.port}: {os.strerror(error.errno or 0)}. "
            "Choose another port with --port or page.port; 0 picks a free one.",
        ) from None


def _shown_host(config: PageConfig) -> str:
    address = ip_address(config.host)
    if address.is_unspecified:
        return config.names[0] if config.names else socket.gethostname()
    return f"[{address}]" if address.version == 6 else config.host


def _read_login(config: PageConfig) -> bytes | None:
    if config.password_file is None:
        return None
    try:
        password = config.password_file.read_text("utf-8-sig").strip()
    except (OSError, UnicodeError) as error:
        raise SettingError(("page", "password_file"), f"It cannot be read as UTF-8 text: {error}.") from None
    if len(password) < SHORTEST_PASSWORD or "\n" in password:
        remedy = f"Put one line of at least {SHORTEST_PASSWORD} characters in it."
        raise SettingError(("page", "password_file"), f"{config.password_file} holds no usable password. {remedy}")
    return f"{config.user}:{password}".encode()


def _tls_files(config: PageConfig, config_path: Path | None) -> tuple[Path, Path]:
    import ssl

    certificate, key = config.tls_certificate, config.tls_key
    if not (certificate and key):
        from edgeinspect.web.certificate import ensure_certificate

        named_after = config_path or config.password_file or USUAL_PLACES[0]
        folder = state_path(named_after).parent
        certificate, key = (folder / f"{named_after.stem}.{kind}.pem" for kind in ("certificate", "key"))
        host = () if ip_address(config.host).is_unspecified else (config.host,)
        ensure_certificate(certificate, key, (*config.names, *host))
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
    except OSError as error:
        remedy = "Give a PEM certificate and its unencrypted key."
        raise SettingError(("page", "tls_certificate"), f"They cannot be loaded: {error}. {remedy}") from None
    return certificate.absolute(), key.absolute()
