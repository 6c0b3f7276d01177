"""Talks to the line: the PLC handshake, one module for each PLC or wire, and MQTT."""
