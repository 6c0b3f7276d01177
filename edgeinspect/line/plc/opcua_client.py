"""The PLC's side of an OPC UA connection."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from asyncua import ua
from asyncua.crypto.security_policies import SecurityPolicyBasic256Sha256
from asyncua.sync import Client

from edgeinspect.config.line import OpcUaConfig
from edgeinspect.line.plc.opcua_nodes import NAMESPACE, from_node, node_id, variant
from edgeinspect.line.plc.signals import SIGNAL_NAMES, Controls, Signals
from edgeinspect.line.plc.simulator import REPLY_TIMEOUT_S


class OpcUaClient:
    def __init__(self, config: OpcUaConfig) -> None:
        logging.getLogger("asyncua").setLevel(logging.CRITICAL)
        self.name = f"opc.tcp://{config.for_local_client().endpoint}"
        self._config = config
        self._client: Client | None = None

    def read(self) -> Signals:
        with self._connected() as client:
            values = zip(SIGNAL_NAMES, client.read_values(self._signals), strict=True)
            return Signals.of({name: from_node(name, value) for name, value in values})

    def write(self, controls: Controls) -> None:
        with self._connected() as client:
            client.write_values(self._controls, [variant(name, value) for name, value in controls._asdict().items()])

    def close(self) -> None:
        client, self._client = self._client, None
        if client:
            with suppress(Exception):
                client.disconnect()

    @contextmanager
    def _connected(self) -> Iterator[Client]:
        try:
            yield self._client or self._connect()
        # asyncua reports a lost connection in many ways, bare exceptions among them.
        except Exception as error:
            self.close()
            raise ConnectionError(str(error) or type(error).__name__) from error

    def _connect(self) -> Client:
        config = self._config
        client = self._client = Client(self.name, timeout=REPLY_TIMEOUT_S)
        client.application_uri = f"{NAMESPACE}:plc-sim"
        if config.certificate:
            # The login says who the client is, so any certificate will do for its end of the encryption.
            with TemporaryDirectory() as folder:
                own = client.setup_self_signed_certificate(Path(folder, "key.pem"), Path(folder, "certificate.der"))
                mode = ua.MessageSecurityMode.SignAndEncrypt
                client.set_security(SecurityPolicyBasic256Sha256, *own, None, config.certificate, mode)
        if config.username and config.plain_password:
            client.set_user(config.username)
            client.set_password(config.plain_password)
        client.connect()
        self._signals = [client.get_node(node_id(name)) for name in SIGNAL_NAMES]
        self._controls = [client.get_node(node_id(name)) for name in Controls._fields]
        return client
