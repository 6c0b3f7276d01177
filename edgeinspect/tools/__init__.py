"""The tools that a recipe runs on each picture. A new tool is one module here and one line in `TOOLS`."""

from importlib import import_module

from edgeinspect.core.errors import SettingError
from edgeinspect.tools.tool import Tool, ToolSetup

TOOLS = {
    "locate": "locate",
    "model_list": "detect",
    "measures": "measure",
    "codes": "code",
}
"""In running order: the attribute of the recipe's config that asks for a tool, and the tool's module.

A module is imported only if its attribute is set. Its `build(setup: ToolSetup)` returns a list of tools.
"""


def build_tools(setup: ToolSetup) -> list[Tool]:
    modules = (import_module(f"{__name__}.{module}") for key, module in TOOLS.items() if getattr(setup.config, key))
    tools = [tool for module in modules for tool in module.build(setup)]
    if not tools:
        raise SettingError(("model",), "this recipe has no model and no other tool, so it would accept every part")
    return tools
