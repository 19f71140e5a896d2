"""`oddframe import`, and how it and `discover` print cameras."""

import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from oddframe.models.core.errors import UserError, name_of

if TYPE_CHECKING:
    from oddframe.service.importing.printing import CameraConfig
    from oddframe.service.importing.proposal import Proposal

EnvFile = Annotated[
    Path | None,
    Option(help="A new file for the passwords, as variables. Only you can read it."),
]
_NAMED_CAMERAS = 3


def import_cameras(
    file: Annotated[
        Path, Argument(help="A spreadsheet (.csv, .xlsx), or Frigate's or go2rtc's config.")
    ],
    env_file: EnvFile = None,
) -> None:
    """Print a file's cameras as a config's `cameras:`, and list what is not carried over."""
    from oddframe.service.config.document import MAX_BYTES
    from oddframe.service.importing.files import read_cameras

    try:
        with file.open("rb") as opened:
            data = opened.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"{name_of(file)}: {error.strerror}. Give a file's path.") from None
    imported = read_cameras(data, name_of(file))
    print_cameras(imported.cameras, env_file)
    for note in imported.notes:
        _tell(f"note: {note}")
    if any(camera.problem for camera in imported.cameras):
        raise Exit(1)


def print_cameras(proposals: Sequence["Proposal"], env_file: Path | None = None) -> None:
    """The config goes to stdout. Notes, problems and the variables to set go to stderr."""
    from oddframe.service.importing.printing import CameraConfig
    from oddframe.service.importing.proposal import with_ids

    proposals = with_ids(proposals)
    config = CameraConfig(proposals)
    if env_file:
        _write_variables(config, env_file)
    if not all(each.problem for each in proposals):
        # A config is UTF-8, whatever the terminal's encoding.
        sys.stdout.buffer.write(config.text.encode())
        sys.stdout.flush()
    for each in proposals:
        about = f"{each.id} ({each.place})" if each.place else each.id
        for note in [] if each.problem else each.notes:
            _tell(f"note: {about}: {note}")
        if each.problem:
            _tell(f"left out: {about}: {each.problem}")
    for name, variable in config.variables.items():
        settled = name in os.environ if variable.value is None else env_file
        if not settled:
            ids = list(dict.fromkeys(variable.cameras))
            more = f" and {len(ids) - _NAMED_CAMERAS} more" if ids[_NAMED_CAMERAS:] else ""
            _tell(f"set {name} to {variable.meaning}, for {', '.join(ids[:_NAMED_CAMERAS])}{more}")
    if env_file:
        _tell(f"load the passwords with: set -a; . {shlex.quote(str(env_file.absolute()))}")
    elif any(variable.value for variable in config.variables.values()):
        _tell("--env-file FILE writes those that are known to a private file")


def _write_variables(config: "CameraConfig", path: Path) -> None:
    values = {name: each.value for name, each in config.variables.items() if each.value}
    lines = [f"{name}={shlex.quote(value)}\n".encode() for name, value in values.items()]
    try:
        # A corrected file is imported again, and replacing its earlier result loses nothing.
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as earlier:
                repeated = set(lines).issuperset(earlier)
            if repeated:
                path.unlink()
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        raise UserError(f"{name_of(path)} holds other values. Name a new file.") from None
    except OSError as error:
        raise UserError(f"{name_of(path)}: {error.strerror}. Name another file.") from None
    with os.fdopen(descriptor, "wb") as file:
        file.writelines(lines)


def _tell(line: str) -> None:
    # A name from a file must not reach the terminal as control codes.
    print("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line), file=sys.stderr)
