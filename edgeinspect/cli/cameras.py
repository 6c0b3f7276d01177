"""`edgeinspect cameras`"""

from edgeinspect.cli.options import JsonOption
from edgeinspect.cli.terminal import console, print_json


def command(as_json: JsonOption = False) -> None:
    """List the attached cameras, each by the name that --camera takes. It broadcasts to find GigE cameras."""
    from edgeinspect.sources.camera import list_cameras

    notes: list[str] = []
    cameras = list_cameras(notes.append)
    if as_json:
        print_json([{"device": each.device, "model": each.model, "transport": each.transport} for each in cameras])
        return
    width = max((len(camera.device) for camera in cameras), default=0)
    for camera in cameras:
        print(f"{camera.device:{width}}  {camera.model} ({camera.transport})", flush=True)
    if not cameras:
        console.print("No camera was found. Check cables and power, then run `edgeinspect doctor`.")
    for note in notes:
        console.print(note, style="dim")
