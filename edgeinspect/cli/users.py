"""edgeinspect users"""

import sys
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgeinspect.cli.options import ConfigOption

if TYPE_CHECKING:
    from edgeinspect.app.users import Users
    from edgeinspect.core.changes import Actor

command = typer.Typer(help="List, add and remove the page's users.", no_args_is_help=True, rich_markup_mode=None)


class Role(str, Enum):
    OPERATOR = "operator"
    ENGINEER = "engineer"


@command.command("list")
def list_users(config: ConfigOption = None) -> None:
    """List the users and their roles."""
    roles = _users(config).roles()
    print("\n".join(f"{role:<9} {name}" for name, role in roles.items()) or "There are no users.")


@command.command()
def add(
    name: str,
    role: Annotated[Role | None, typer.Option(help="Default: engineer for the first user, then operator.")] = None,
    config: ConfigOption = None,
) -> None:
    """Add a user. The password is asked for, or read from standard input."""
    users = _users(config)
    role = role or (Role.OPERATOR if users.roles() else Role.ENGINEER)
    users.add(name, role.value, _new_password(), _me())
    print(f"Added {name} as {role.value}.")


@command.command()
def password(name: str, config: ConfigOption = None) -> None:
    """Give a user a new password."""
    _users(config).change(name, _me(), password=_new_password())


@command.command("role")
def set_role(name: str, role: Role, config: ConfigOption = None) -> None:
    """Make a user an operator or an engineer."""
    _users(config).change(name, _me(), role=role.value)


@command.command()
def remove(name: str, config: ConfigOption = None) -> None:
    """Remove a user."""
    _users(config).remove(name, _me())


def _users(config: Path | None) -> "Users":
    from edgeinspect.app.users import Users
    from edgeinspect.config.loading import USUAL_PLACES, find_config, station_settings
    from edgeinspect.config.page import users_path
    from edgeinspect.system.yaml_files import load_yaml

    path = find_config(config) or USUAL_PLACES[0]
    if not path.exists():
        print(f"There is no {path} yet. These users are for the station that will be set up there.", file=sys.stderr)
        return Users(users_path(path), path.parent / "records")
    # The whole config may not load yet, for want of this very user.
    records = station_settings(load_yaml(path)).records
    return Users(users_path(path), records.folder if records else None)


def _me() -> "Actor":
    from edgeinspect.core.changes import Actor

    return Actor.at_the_shell()


def _new_password() -> str:
    if sys.stdin.isatty():
        return typer.prompt("Password", hide_input=True, confirmation_prompt=True)
    return sys.stdin.buffer.readline().decode("utf-8-sig", "surrogateescape").rstrip("\r\n")
