"""edgeinspect calibrate"""

from pathlib import Path
from typing import Annotated

import typer

from edgeinspect.cli.options import CameraOption, ConfigOption, RecipeOption
from edgeinspect.cli.terminal import console
from edgeinspect.core.errors import ConfigError


def command(
    picture: Annotated[Path | None, typer.Argument(help="A picture of the target. Default: take one now.")] = None,
    square_mm: Annotated[float, typer.Option(min=0.1, help="The side of one printed square.")] = 20,
    output: Annotated[Path, typer.Option("--output", "-o")] = Path("calibration.yaml"),
    target: Annotated[Path | None, typer.Option(metavar="FILE.svg", help="Only write the target to print.")] = None,
    camera: CameraOption = None,
    config: ConfigOption = None,
    recipe: RecipeOption = None,
) -> None:
    """Measure millimetres a pixel from a picture of a printed chessboard."""
    import numpy as np

    from edgeinspect.app.calibration import calibrate, target_svg
    from edgeinspect.app.overrides import config_with
    from edgeinspect.app.snapshots import take_pictures
    from edgeinspect.config.camera_logins import hide_passwords
    from edgeinspect.config.parsing import write_section
    from edgeinspect.decision.geometry import Scale

    if target:
        target.write_text(target_svg(square_mm), encoding="utf-8")
        console.print(f"Wrote {target}. Print it at 100%, and lay it where the part's surface will be.")
        return
    settings = config_with(config, recipe, camera=camera).recipe()
    if picture is None and len(settings.cameras) > 1:
        if camera is None:
            raise ConfigError("The config has several cameras. Name the one to calibrate with --camera.")
        device = hide_passwords(camera)
        settings = settings.model_copy(update={"cameras": [one for one in settings.cameras if one.device == device]})
    calibration = calibrate(next(take_pictures(settings, [picture] if picture else [], 1))[1], square_mm)
    write_section(calibration, output, "Made by `edgeinspect calibrate`. It holds until the camera or its lens moves.")
    width, height = calibration.frame_size
    across, down = Scale.calibrated(calibration).sides_mm(np.array([[0, 0, width, height]]))[0]
    console.print(
        f"The frame is {across:.1f} x {down:.1f} mm ({across / width:.4f} mm a pixel); "
        f"the worst corner is {calibration.worst_error_mm:g} mm off. "
        f"{'Lens distortion is corrected' if calibration.lens else 'No lens distortion showed'}.\n"
        f"Add to the config:  scale: {{calibration: {output}}}"
    )
