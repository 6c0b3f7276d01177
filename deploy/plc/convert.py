"""Writes EdgeInspect.scl (TIA Portal) and EdgeInspect.L5X (Studio 5000) from EdgeInspect.st. Run it after an edit."""

import re
from pathlib import Path
from xml.sax.saxutils import escape

FOLDER = Path(__file__).parent
DECLARATION = re.compile(r"^ +(\w+) : (?:ARRAY\[0\.\.(\d+)\] OF )?(\w+);(?: // (.*))?$", re.MULTILINE)
LOGIX_USAGE = {"VAR_INPUT": "Input", "VAR_OUTPUT": "Output", "VAR_IN_OUT": "InOut"}


def split(source: str) -> tuple[str, str]:
    """Returns the text up to the last declaration, and the statements."""
    head, end, body = source.rpartition("END_VAR\n")
    return head + end, body.removesuffix("END_FUNCTION_BLOCK\n").strip("\n")


def siemens_source(source: str) -> str:
    head, body = split(source)
    arrays = {name: last for name, last, _, _ in DECLARATION.findall(head)}
    # The station reaches the data block by byte offsets, which an optimised block does not have.
    return f"""DATA_BLOCK "EdgeInspectData"
{{ S7_Optimized_Access := 'FALSE' }}
NON_RETAIN
STRUCT
    Controls : ARRAY[0..{arrays["Controls"]}] OF INT;
    Signals : ARRAY[0..{arrays["Signals"]}] OF INT;
END_STRUCT;
BEGIN
END_DATA_BLOCK

{head.replace(" : TON;", " : TON_TIME;")}BEGIN
{body}
END_FUNCTION_BLOCK
"""


def logix_source(source: str) -> str:
    head, body = split(source)
    parameters, local_tags = [], []
    for section, declarations in re.findall(r"^(VAR\w*)\n(.*?)^END_VAR", head, re.MULTILINE | re.DOTALL):
        for name, last, data_type, comment in DECLARATION.findall(declarations):
            shape = f'DataType="{data_type.replace("TON", "FBD_TIMER")}"'
            shape += f' Dimensions="{int(last) + 1}"' if last else ""
            description = f"<Description>{escape(comment)}</Description>" if comment else ""
            if section == "VAR":
                local_tags.append(f'<LocalTag Name="{name}" {shape} ExternalAccess="None">{description}</LocalTag>')
                continue
            # Logix passes every array by reference.
            usage = "InOut" if last else LOGIX_USAGE[section]
            shown = f'Usage="{usage}" Required="{str(usage == "InOut" or name == "FirstScan").lower()}" Visible="true"'
            parameters.append(f'<Parameter Name="{name}" TagType="Base" {shape} {shown}>{description}</Parameter>')
    body = re.sub(r"(\w+)\(IN := (.*), PT := T#(\d+)ms\);", r"\1.TimerEnable := \2; \1.PRE := \3; TONR(\1);", body)
    for standard, logix in {r"\.Q\b": ".DN", r"\bDINT_TO_S?INT": "", r"\bTRUE\b": "1", r"\bFALSE\b": "0"}.items():
        body = re.sub(standard, logix, body)
    lines = [f'<Line Number="{number}"><![CDATA[{line}]]></Line>' for number, line in enumerate(body.splitlines())]
    return "\n".join(
        [
            '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>',
            '<RSLogix5000Content SchemaRevision="1.0" SoftwareRevision="24.00" TargetName="EdgeInspect" '
            'TargetType="AddOnInstructionDefinition" ContainsContext="true">',
            '<Controller Use="Context" Name="Controller"><AddOnInstructionDefinitions Use="Context">',
            '<AddOnInstructionDefinition Use="Target" Name="EdgeInspect" Revision="1.0" ExecutePrescan="false" '
            'ExecutePostscan="false" ExecuteEnableInFalse="false">',
            "<Parameters>",
            *parameters,
            "</Parameters><LocalTags>",
            *local_tags,
            '</LocalTags><Routines><Routine Name="Logic" Type="ST"><STContent>',
            *lines,
            "</STContent></Routine></Routines></AddOnInstructionDefinition>",
            "</AddOnInstructionDefinitions></Controller></RSLogix5000Content>\n",
        ]
    )


CONVERTERS = {"EdgeInspect.scl": siemens_source, "EdgeInspect.L5X": logix_source}

if __name__ == "__main__":
    for file_name, convert in CONVERTERS.items():
        (FOLDER / file_name).write_text(convert((FOLDER / "EdgeInspect.st").read_text()))
