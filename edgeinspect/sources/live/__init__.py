"""Cameras that have no trigger and always run: webcams, Raspberry Pi cameras, RTSP and GStreamer pipelines."""
