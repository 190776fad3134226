"""Remember how many settings were tried on the same bars, since the best of many flatters."""

from qtnet.compiled import cache_root
from qtnet.files import replacing
from qtnet_trainer.jobs import digest


def count_trial(data: str, *settings: object) -> int:
    """Record a finished evaluation of the bars with this digest, and count the different ones."""
    folder = cache_root() / "trials" / data
    with replacing(folder / f"{digest(*settings)}.txt") as draft:
        draft.write_text(f"{settings}\n", "utf-8")
    return sum(not path.name.startswith(".") for path in folder.iterdir())
