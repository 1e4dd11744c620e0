"""The commands. Exit codes: 0 for agreement, 1 for a difference or a fit that did not converge, 2 for an error."""

from __future__ import annotations

import shlex
import sys
from typing import TYPE_CHECKING, Any

import click

from lmmbridge.cli.options import build, model_options
from lmmbridge.errors import LmmBridgeError

if TYPE_CHECKING:
    from lmmbridge.report.printable import Printable


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        # A console that lacks a character of a label should show an escape, and not stop the report.
        getattr(sys.stdout, "reconfigure", dict)(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except (LmmBridgeError, MemoryError) as error:
            click.echo(f"Error: {error or 'There is not enough memory.'}", err=True)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except KeyboardInterrupt:
            ctx.exit(130)
        except Exception:  # Python's own exit code, 1, would read as a difference
            sys.excepthook(*sys.exc_info())
        return ctx.exit(2)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="lmmbridge")
def main() -> None:
    """Mixed models and GEE in several engines, with a reference that says who is right.

    MODEL is a formula, or a call to lmer, glmer, lme, gls, geeglm or mmrm. FILE is a data file, or one of the bundled
    sets: sleepstudy, skin or readmission.
    """


def _check_name(output: str | None) -> None:
    from lmmbridge.report.printable import format_of

    if output:
        format_of(output)


def _finish(report: Printable, ok: bool, as_json: bool, output: str | None) -> None:
    click.echo(report.to_json().rstrip() if as_json else str(report))
    if output:
        report.save(output)
    sys.exit(0 if ok else 1)


@main.command()
@model_options
@click.option("--engine", default="native", show_default=True, help="native, statsmodels, lme4, nlme or geepack.")
@click.option("--ddf", help="satterthwaite, kenward-roger, containment, residual or asymptotic.")
def fit(engine: str, ddf: str | None, timeout: float, as_json: bool, output: str | None, **model: Any) -> None:
    """Fit MODEL to FILE and print its summary."""
    _check_name(output)
    result = build(**model).fit(engine, timeout=timeout)
    _finish(result.summary(ddf), result.converged, as_json, output)


@main.command()
@model_options
@click.option("--engine", "engines", multiple=True, help="An engine to run; by default, all that can.")
@click.option(
    "--external", multiple=True, metavar="[NAME=]PATH", help="A table of results from elsewhere, or an .rds fit."
)
@click.option("--defaults", is_flag=True, help="Run the engines with their own default settings.")
def compare(
    engines: tuple[str, ...],
    external: tuple[str, ...],
    defaults: bool,
    timeout: float,
    as_json: bool,
    output: str | None,
    **model: Any,
) -> None:
    """Fit MODEL to FILE by every engine, and say whether they agree."""
    _check_name(output)
    outside = {name: path or name for name, _, path in (entry.partition("=") for entry in external)}
    names = [name for entry in engines for name in entry.split(",")]
    report = build(**model).compare(names or None, external=outside, defaults=defaults, timeout=timeout)
    report.command = shlex.join(["lmmbridge", *sys.argv[1:]])
    _finish(report, report.ok, as_json, output)


@main.command()
def doctor() -> None:
    """Show which engines were found, and how to get the others."""
    from lmmbridge.engines.versions import survey

    for engine, (found, words) in survey().items():
        click.echo(f"{engine:<12} {'ok' if found else 'missing':<8} {words}")
