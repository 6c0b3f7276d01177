"""This package holds what a station records and measures: journal, pictures, latency and energy."""
