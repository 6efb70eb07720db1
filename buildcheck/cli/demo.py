"""buildcheck demo"""

import argparse

from buildcheck.cli import options as shared

WITHOUT_MKLDNN = "pip:mxnet-native==1.8.0.post0"


def add_parser(commands: shared.Commands) -> None:
    summary = "diagnose a real pair: an official build without MKLDNN against the usual wheel"
    parser = commands.add_parser(
        "demo", help=summary, description=f"{summary[0].upper()}{summary[1:]}."
    )
    shared.add_offline(parser)
    shared.add_output(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    from buildcheck.diagnosis.run import diagnose
    from buildcheck.render import terminal
    from buildcheck.render.progress import showing_progress
    from buildcheck.targets.options import Options

    request = Options(WITHOUT_MKLDNN, offline=options.offline).request()
    with showing_progress() as progress:
        result = diagnose(request, progress)
    shared.output(result, options, terminal.show_diagnosis)
