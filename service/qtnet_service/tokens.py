"""The token that guards the API."""

import secrets

from filelock import FileLock

from qtnet.files import replacing
from qtnet_service.settings import Settings


def service_token(settings: Settings) -> str:
    """Return `QTNET_TOKEN`, or the home folder's token, made on first use."""
    if settings.token:
        return settings.token.get_secret_value()
    path = settings.make_home() / "token"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists() or not path.read_text().strip():
            with replacing(path) as draft:
                draft.touch(mode=0o600)
                draft.write_text(secrets.token_urlsafe(32))
    return path.read_text().strip()
