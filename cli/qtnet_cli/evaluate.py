"""`qtnet evaluate` and `qtnet tables`."""

import typer

app = typer.Typer()
