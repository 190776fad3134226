"""The `[live]` table of the settings."""

from qtnet.market.instrument import Frozen


class LiveSettings(Frozen):
    """Where targets and alerts go. With nothing set, nothing leaves the service."""
