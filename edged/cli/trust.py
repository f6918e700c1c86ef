"""`edged trust`"""

from __future__ import annotations

from pathlib import Path

import click

from edged.cli import shared_options
from edged.config.sources import read_fingerprint, tls_address
from edged.daemon.pins_folder import pins_folder
from edged.errors import EdgedError
from edged.video.pins import Pins


@click.command("trust")
@click.argument("address", metavar="HOST:PORT")
@click.argument("fingerprint")
@shared_options.state_dir_option
def command(address: str, fingerprint: str, state_dir: Path | None) -> None:
    """Accept a camera's new certificate, in place of the one that was pinned.

    The fault, `edged status` and `edged doctor` each give the whole command. FINGERPRINT is the
    certificate's SHA-256. A running daemon connects at its next try, within seconds.
    """
    try:
        place = tls_address(f"rtsps://{address}")
    except ValueError:
        place = None
    if place is None or str(place) != address.lower():
        raise click.BadParameter("write it as in 192.0.2.10:322", param_hint="HOST:PORT")
    try:
        fingerprint = read_fingerprint(fingerprint)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="FINGERPRINT") from None
    folder = pins_folder(state_dir)
    try:
        if state_dir and not folder.is_dir():
            raise EdgedError(f"there is no state directory {folder}")
        Pins(folder).save(str(place), fingerprint)
    except PermissionError:
        raise EdgedError(f"only the owner of {folder} may accept a certificate; try sudo") from None
    click.echo(f"Accepted the certificate of {place}, for the daemon on {folder}.")
