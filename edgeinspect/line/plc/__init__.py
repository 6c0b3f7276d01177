"""The PLC handshake, its servers, and a simulator of the other side."""
