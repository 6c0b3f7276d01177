"""PLC programs are written from docs/plc.md, so it must say what the code does."""

import re
import subprocess

from cryptography import x509

from edgeinspect.config.line import OpcUaConfig
from edgeinspect.line.plc.opcua_nodes import node_id, variant_type
from edgeinspect.line.plc.opcua_security import load_certificate
from edgeinspect.line.plc.register_map import CONTROLS, SIGNALS
from tests.manual import DOCS, code_blocks

PAGE = DOCS / "plc.md"


def test_the_register_map_and_the_nodes():
    rows = re.findall(r"^\| ([\d.]+) \| `(\w+)` \| (\w+) \|", PAGE.read_text(), re.MULTILINE)
    places = {}
    for block in (CONTROLS, SIGNALS):
        places |= {name: f"{block.address}.{bit}" for bit, name in enumerate(block.bits)}
        places |= {name: str(block.address + place.start) for name, place in block.places.items()}
    assert rows == [(place, node_id(name).Identifier, variant_type(name).name) for name, place in places.items()]


def test_the_certificate_command(tmp_path):
    (command,) = [block for block in code_blocks(PAGE, "sh") if block.startswith("openssl")]
    subprocess.run(command, shell=True, cwd=tmp_path, check=True, capture_output=True)
    config = OpcUaConfig(certificate=tmp_path / "opcua.pem", private_key=tmp_path / "opcua-key.pem")
    identity = load_certificate(config)
    assert identity.application_uri == "urn:edgeinspect:line-3"
    assert not identity.certificate.extensions.get_extension_for_class(x509.BasicConstraints).value.ca
