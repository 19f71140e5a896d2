"""The `oddframe` command. Subcommands import what they need when they run, so it starts quickly."""

import sys
from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated

import typer

from oddframe.models.core.errors import UserError
from oddframe.service.cli.bench import bench
from oddframe.service.cli.check import check, probe
from oddframe.service.cli.data import backup, export, restore
from oddframe.service.cli.discover import discover
from oddframe.service.cli.importing import import_cameras
from oddframe.service.cli.models import models
from oddframe.service.cli.offline import evaluate, score
from oddframe.service.cli.remote import deploy, rollback, token
from oddframe.service.cli.replay import replay
from oddframe.service.cli.report import report
from oddframe.service.cli.serve import serve
from oddframe.service.cli.train import methods, train

# Typer's own tracebacks can show local variables, and those can hold passwords.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
_COMMANDS: tuple[Callable[..., None], ...] = (
    *(serve, probe, discover, check, report, bench, backup, restore, models),
    *(replay, score, methods, train, evaluate, export, deploy, rollback),
)
for command in _COMMANDS:
    app.command()(command)
app.command("import")(import_cameras)
app.add_typer(token, name="token")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"oddframe {version('oddframe')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Watches cameras and says, within seconds, when something unusual happens."""


def main() -> None:
    try:
        app(prog_name="oddframe")
    except UserError as error:
        sys.exit(f"error: {error}")
    except ModuleNotFoundError as error:
        if error.name not in ("torch", "transformers", "sklearn"):
            raise
        sys.exit(
            f"error: this needs {error.name}, which is not installed. In oddframe's folder, run "
            "`scripts/setup --train` or `pip install '.[train]'`."
        )
    except OSError as error:
        sys.exit(
            f"error: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}"
        )


if __name__ == "__main__":
    main()
