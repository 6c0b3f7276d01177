"""Turns a raw frame into detections: the letterbox, the network and the task that decodes its outputs."""
