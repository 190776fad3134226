"""Keep the coarser series that let long histories be charted quickly."""

from qtnet_service.engine.work import Work


def write_summaries(work: Work) -> None:
    """Bring the summaries up to the bars of this transaction."""
