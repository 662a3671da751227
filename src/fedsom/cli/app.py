"""The commands, in the order of the help."""

from typing import Annotated

import typer
import typer.core

import fedsom
from fedsom.cli import edit, extract, fit, pictures, questions, serve, sites, tune, verdicts

typer.core.HAS_RICH = False  # help is plain, which is faster, and Typer would still escape it for Rich
app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"fedsom {fedsom.__version__}")
        raise typer.Exit


@app.callback()
def _fedsom(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Turn a table of samples into a map: clusters, paths through real rows, and verdicts on new samples.

    Start with: fedsom demo
    """


for module in (fit, verdicts, questions, pictures, serve, edit, tune, extract, sites):
    for command in module.COMMANDS:
        app.command()(command)
app.add_typer(sites.site, name="site")
app.add_typer(sites.federate, name="federate")
