"""The PLC handshake, the protocols that carry it, and a simulator of the other side."""
