"""Finds the part from one master picture, so that zones and the other tools can follow it."""

from edgeinspect.tools.locate.tool import LocateTool
from edgeinspect.tools.tool import ToolSetup


def build(setup: ToolSetup) -> list[LocateTool]:
    return [LocateTool(setup.config)]
