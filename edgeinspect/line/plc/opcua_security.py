"""An OPC UA server that requires encryption when it has a certificate, and a login when it has a username."""

import hmac
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from asyncua import Server, ua
from asyncua.common.utils import ServiceError
from asyncua.crypto.permission_rules import PermissionRuleset, User, UserRole
from asyncua.crypto.security_policies import SecurityPolicyFactory, SecurityPolicyNone
from asyncua.server.user_managers import UserManager
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from edgeinspect.config.line import OpcUaConfig
from edgeinspect.core.errors import ConfigError
from edgeinspect.line.plc.opcua_nodes import NAMESPACE

log = logging.getLogger(__name__)

ENCRYPTED = [
    ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt,
    ua.SecurityPolicyType.Aes128Sha256RsaOaep_SignAndEncrypt,
    ua.SecurityPolicyType.Aes256Sha256RsaPss_SignAndEncrypt,
]
MAX_MESSAGE_BYTES = 1 << 20


@dataclass(frozen=True, slots=True)
class ServerCertificate:
    certificate: x509.Certificate
    key: RSAPrivateKey
    application_uri: str
    """Clients compare the server's URI with this one from its certificate."""


def load_certificate(config: OpcUaConfig) -> ServerCertificate:
    assert config.certificate and config.private_key
    try:
        certificate = x509.load_pem_x509_certificate(config.certificate.read_bytes())
        key = load_pem_private_key(config.private_key.read_bytes(), password=None)
        if not isinstance(key, RSAPrivateKey) or certificate.public_key() != key.public_key():
            raise ValueError("the key belongs to another certificate, or is not RSA")
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        if not (uris := names.get_values_for_type(x509.UniformResourceIdentifier)):
            raise ValueError("the certificate names no URI")
    except (OSError, ValueError, TypeError, x509.ExtensionNotFound) as error:
        raise ConfigError(
            f"line.opcua cannot use its certificate and private_key: {error}. "
            "Make two PEM files with the openssl command in docs/plc.md."
        ) from error
    if any(isinstance(each.value, x509.BasicConstraints) and each.value.ca for each in certificate.extensions):
        log.warning(
            "%s is marked as a CA, which strict OPC UA clients refuse. Make a new one as docs/plc.md shows.",
            config.certificate,
        )
    return ServerCertificate(certificate, key, uris[0])


class SecureServer(Server):
    def __init__(self, config: OpcUaConfig, station_name: str, track: Callable[[Any], None]) -> None:
        """`track` is given the asyncio protocol of each new connection."""
        self._track = track
        super().__init__(user_manager=_OneUser(config))
        self.name = f"edgeinspect {station_name}"
        self.product_uri = NAMESPACE
        self.manufacturer_name = "edgeinspect"
        self.application_type = ua.ApplicationType.Server
        self.limits.max_message_size = MAX_MESSAGE_BYTES
        self.limits.max_chunk_count = MAX_MESSAGE_BYTES // self.limits.max_recv_buffer + 1
        # Anyone may register with a discovery server, and this is not one.
        self.iserver.register_server = _unsupported  # type: ignore[assignment]
        self.set_endpoint(f"opc.tcp://{config.endpoint}")
        self.set_identity_tokens([ua.UserNameIdentityToken if config.username else ua.AnonymousIdentityToken])
        self.set_security_policy(ENCRYPTED if config.certificate else [ua.SecurityPolicyType.NoSecurity])
        self._application_uri = f"{NAMESPACE}:station"
        if config.certificate:
            self._encrypt(load_certificate(config))

    @property
    def bserver(self) -> Any:
        return self._listener

    @bserver.setter
    def bserver(self, listener: Any) -> None:
        """asyncua makes its listener and starts it in one step, so this is the only moment to hook into it."""
        self._listener = listener
        if listener is None:
            return
        make_protocol = listener._make_protocol

        def make_tracked_protocol() -> Any:
            protocol = make_protocol()
            self._track(protocol)
            return protocol

        listener._make_protocol = make_tracked_protocol

    def _encrypt(self, server_certificate: ServerCertificate) -> None:
        self.iserver.certificate, self.iserver.private_key = server_certificate.certificate, server_certificate.key
        self._application_uri = server_certificate.application_uri
        # Clients list the endpoints over a plain channel, on which asyncua would otherwise check no rights.
        self._policies.append(
            SecurityPolicyFactory(SecurityPolicyNone, ua.MessageSecurityMode.None_, permission_ruleset=_NoRights())
        )


def _unsupported(*_: Any) -> None:
    raise ServiceError(ua.StatusCodes.BadServiceUnsupported)


class _NoRights(PermissionRuleset):
    def check_validity(self, user: Any, action_type: Any, body: Any) -> bool:
        return False


class _OneUser(UserManager):
    def __init__(self, config: OpcUaConfig) -> None:
        self._login = (config.username, config.plain_password)

    def get_user(
        self, iserver: Any, username: str | None = None, password: str | None = None, certificate: Any = None
    ) -> User | None:
        given, right = repr((username, password)).encode(), repr(self._login).encode()
        return User(role=UserRole.User) if hmac.compare_digest(given, right) else None
