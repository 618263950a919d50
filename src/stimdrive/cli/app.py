"""The list of commands, in the order of a study."""

import typer

from stimdrive.cli.align import align
from stimdrive.cli.analyze import analyze
from stimdrive.cli.compare import compare
from stimdrive.cli.design import design, review
from stimdrive.cli.export import export
from stimdrive.cli.fit import fit
from stimdrive.cli.geometry import geometry
from stimdrive.cli.make import make
from stimdrive.cli.responses import responses
from stimdrive.cli.run import run
from stimdrive.cli.score import score
from stimdrive.cli.simulate_scans import simulate_scans
from stimdrive.cli.speech import speech
from stimdrive.cli.surprisal import surprisal

app = typer.Typer(
    help="Find the sentences that drive or suppress a brain region, and turn them into experiments.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.command()(fit)
app.command()(score)
app.command()(design)
app.command()(review)
app.command()(surprisal)
app.command()(speech)
app.command()(align)
app.add_typer(make, name="make")
app.command()(run)
app.command()(export)
app.command()(simulate_scans)
app.command()(responses)
app.add_typer(analyze, name="analyze")
app.command()(compare)
app.add_typer(geometry, name="geometry")
