"""`qtnet verify`, `qtnet backup` and `qtnet restore`."""

import typer

app = typer.Typer()
