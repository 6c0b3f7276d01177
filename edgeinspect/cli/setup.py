"""edgeinspect setup"""

from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from edgeinspect.cli.options import ConfigOption, PortOption
from edgeinspect.cli.terminal import console
from edgeinspect.core.errors import ConfigError, SettingError

if TYPE_CHECKING:
    from edgeinspect.config.loading import Config


def command(
    config: ConfigOption = None,
    port: PortOption = None,
    host: Annotated[
        str | None, typer.Option(help="The address to listen on. Any but loopback needs `edgeinspect users add` first.")
    ] = None,
) -> None:
    """Set up a station in the browser, with or without a config, and then run it."""
    from edgeinspect.app.recipe_drafts import RecipeDraft
    from edgeinspect.cli.serving import serve
    from edgeinspect.config.loading import USUAL_PLACES, find_config, load_config
    from edgeinspect.config.page import PageConfig
    from edgeinspect.config.parsing import parse_section
    from edgeinspect.system.state_file import StateFile, state_path
    from edgeinspect.web.setup_page import SetupPage

    path = (find_config(config) or USUAL_PLACES[0]).absolute()
    existing = load_config(path) if path.exists() else None
    options = {key: value for key, value in (("host", host), ("port", port)) if value is not None}
    configured = existing.page.model_dump(exclude_unset=True) if existing and existing.page else {}
    # Holding the state file keeps a station from running meanwhile, and refuses if one does.
    with closing(StateFile(state_path(path))) as state:
        try:
            settings = parse_section(PageConfig, configured | options, path.parent)
            page = SetupPage(settings, path)
        except SettingError as error:
            raise ConfigError(str(error)) from None
        if options and not existing:
            RecipeDraft(path).edit({"page": {**options, "port": page.port}})
        console.print(f"Open this in a browser: {page.url}", style="bold", markup=False)
        console.print("Nothing is inspected until you go live there. Ctrl-C stops, and keeps your work.")
        if not page.serve():
            return
        # A station ignores a `--recipe` that it has had before, but going live is always a new choice.
        if page.chosen and state.values.get("option"):
            state.update(option=None)
    console.print(f"Wrote {path}. From now on, `edgeinspect run` starts this station.", markup=False)

    def load() -> "Config":
        loaded = replace(load_config(path), page=settings.model_copy(update={"port": page.port}))
        return replace(loaded, start_recipe=page.chosen or loaded.start_recipe)

    raise typer.Exit(serve(load, max_parts=None, as_json=False, recipe_option=page.chosen))
