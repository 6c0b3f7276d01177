"""Makes the self-signed certificate with which a page serves HTTPS when its config names none."""

import fcntl
import socket
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timezone
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from edgeinspect.system.station_files import write_file

# A board without a battery does not know the date, and a station must not lock its users out years later.
_VALID_FROM = datetime(2000, 1, 1, tzinfo=timezone.utc)
_VALID_UNTIL = datetime(9999, 12, 31, 23, 59, 59, tzinfo=timezone.utc)
_SIOCGIFADDR = 0x8915
_PEM = serialization.Encoding.PEM


def ensure_certificate(certificate_path: Path, key_path: Path, names: Sequence[str]) -> None:
    """Keeps the certificate while it covers these host names and addresses, since clients have come to trust it."""
    with suppress(OSError, ValueError, TypeError, x509.ExtensionNotFound):
        kept = x509.load_pem_x509_certificate(certificate_path.read_bytes())
        covered = kept.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        kept_key = serialization.load_pem_private_key(key_path.read_bytes(), None)
        if kept_key.public_key() == kept.public_key() and set(_general_names(names)) <= set(covered):
            return
    host, key, serial = socket.gethostname(), ec.generate_private_key(ec.SECP256R1()), x509.random_serial_number()
    every_name = [*names, host, f"{host}.local", "localhost", "127.0.0.1", "::1", *_own_addresses()]
    # The subject is unique, so that a fleet's certificates can share one file of trusted ones.
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"edgeinspect {host[:40]} {serial % 2**32:08x}")])
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), serial, _VALID_FROM, _VALID_UNTIL)
        .add_extension(x509.SubjectAlternativeName(dict.fromkeys(_general_names(every_name))), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    key_text = key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    write_file(key_path, key_text, private=True)
    write_file(certificate_path, certificate.public_bytes(_PEM))


def _general_names(names: Sequence[str]) -> Iterator[x509.GeneralName]:
    for name in names:
        try:
            yield x509.IPAddress(ip_address(name.partition("%")[0]))
        except ValueError:
            with suppress(UnicodeError):  # No client could ask for such a name.
                yield x509.DNSName(name.lower().encode("idna").decode())


def _own_addresses() -> Iterator[str]:
    """Yields each interface's IPv4 address. Asking the kernel, and not DNS, sends nothing to the network."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        for _, interface in socket.if_nameindex():
            with suppress(OSError):
                yield socket.inet_ntoa(fcntl.ioctl(probe, _SIOCGIFADDR, interface.encode().ljust(40, b"\0"))[20:24])
