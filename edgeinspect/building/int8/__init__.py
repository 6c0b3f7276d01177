"""Quantises an ONNX graph to INT8 with Q/DQ nodes, in the form that each back end runs best."""

from edgeinspect.building.int8.calibration import TensorStatistics, calibrate
from edgeinspect.building.int8.placement import quantisable_layers
from edgeinspect.building.int8.writing import STYLES, to_int8

__all__ = ["STYLES", "TensorStatistics", "calibrate", "quantisable_layers", "to_int8"]
