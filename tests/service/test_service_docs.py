"""The manual's own settings and commands, run against the feeds' stand-ins."""

import re
import subprocess
import sys
import textwrap
import time
from datetime import date, timedelta
from pathlib import Path

from qtnet.market.calendar import contract_month
from qtnet.market.synthetic import PlantedMarket
from qtnet_service.feeds import settings as feeds
from qtnet_service.retraining.settings import RetrainingSettings
from qtnet_service.routing.settings import BrokerSettings, WebhookSettings
from qtnet_service.settings import Settings, load_settings
from support.feeds import BinanceStandIn, SinaStandIn, perpetual_bars
from support.market import IF, random_checkpoint
from support.processes import ROOT, TOKEN, Service, environment
from support.servers import require, wait_for


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text()
    return list(map(textwrap.dedent, re.findall(rf"```{language}\n(.*?) *```", text, re.DOTALL)))


def run(*commands):
    script = "\n".join([f'set -e; qtnet() {{ "{sys.executable}" -m qtnet_cli "$@"; }}', *commands])
    # Printing the token costs a process each time.
    script = script.replace("$(qtnet token | head -n 1)", TOKEN).replace("curl -sS", "curl -sSf")
    done = subprocess.run(["bash", "-c", script], env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_manual_takes_a_checkpoint_to_both_feeds_and_through_a_restore():
    require("curl", "curl")
    first_day, now = date.today() - timedelta(20), int(time.time()) + 600
    futures = PlantedMarket().bars(IF, 30, 0, first_day)
    names = {f"IF{contract_month(IF, first_day + timedelta(n)):%y%m}" for n in range(25)}
    add, *commands = blocks("trading.md", "sh")
    random_checkpoint().save("model")
    with (
        SinaStandIn(dict.fromkeys(names, futures), now) as sina,
        BinanceStandIn(perpetual_bars(first_day, 23), now) as binance,
    ):
        tables = zip(blocks("trading.md", "toml"), (sina, binance), strict=False)
        Path("qtnet.toml").write_text("".join(f'{toml}url = "{s.url}"\n' for toml, s in tables))
        run(add)
        with Service() as service:

            def listed(what):
                return service.http.get(f"/v1/{what}").json()["items"]

            wait_for(lambda: [one["feed_state"] for one in listed("instruments")] == ["ok"] * 2)
            run(*(command.replace("http://127.0.0.1:8000", service.url) for command in commands))
            accounts = [(one["name"], one["strategy"]) for one in listed("accounts")]
            assert accounts == [
                ("champion", "first"),
                ("coin", "first"),
                ("challenger", "dual-thrust"),
            ]
            assert run(blocks("operations.md", "sh")[-1]).count("agrees") == 3
    assert len(Path("recorded.csv").read_text().splitlines()) > 1000


def test_every_setting_is_in_the_manual_and_its_example_loads():
    tables = [feeds.LiveFeedSettings, feeds.ReplaySettings, feeds.SyntheticSettings]
    tables += [Settings, RetrainingSettings, WebhookSettings, BrokerSettings]
    text = (ROOT / "docs" / "settings.md").read_text()
    assert [key for table in tables for key in table.model_fields if f"`{key}`" not in text] == []
    Path("qtnet.toml").write_text(
        blocks("settings.md", "toml")[0] + blocks("trading.md", "toml")[-1].replace("IF", "IC")
    )
    assert [table.instrument for table in load_settings().retraining] == ["IF", "IC"]
