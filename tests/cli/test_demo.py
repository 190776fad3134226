import json
import re
import shutil
import stat
import subprocess
import sys

import pytest
import yaml

from qtnet.market.frames import bars_frame, write_frame
from support.ledger import every_item
from support.market import planted
from support.processes import ROOT, TOKEN, Service, qtnet, qtnet_json
from support.servers import free_port, wait_for


def bars_traded(service, name="demo"):
    return service.http.get(f"/v1/accounts/{name}/metrics").json()["bars"]


def test_the_demo_trades_labelled_made_up_prices_and_resumes(browser):
    with Service("demo", "--speed", 1200) as service:
        page = browser.new_page()
        page.goto(f"{service.url}/#token={TOKEN}")
        page.get_by_text(re.compile("made.up prices", re.IGNORECASE)).first.wait_for()
        recipe = service.http.get("/v1/models").json()["items"][0]["recipe"]
        page.get_by_text(f"{recipe} recipe").wait_for()
        first = bars_traded(service)
        wait_for(lambda: bars_traded(service) > first)
        fills = every_item(service.http, "/v1/accounts/demo/fills")
    assert fills
    assert "made up" in service.log
    assert TOKEN not in service.log
    with Service("demo") as again:
        assert every_item(again.http, "/v1/accounts/demo/fills")[: len(fills)] == fills
        assert bars_traded(again) > first
    assert "Training" not in again.log


def test_the_token_is_made_once_and_only_its_owner_can_read_it(tmp_path):
    token = qtnet_json("token")["token"]
    assert f"#token={token}" in qtnet("token").stdout
    assert stat.S_IMODE((tmp_path / "home" / "token").stat().st_mode) == 0o600


def test_docker_compose_accepts_the_file_and_publishes_only_the_service_on_loopback():
    if not shutil.which("docker-compose"):
        pytest.skip("docker-compose is missing")
    command = ["docker-compose", "config", "--format", "json"]
    services = json.loads(subprocess.check_output(command, cwd=ROOT))["services"]
    ports = [(name, p["host_ip"]) for name, s in services.items() for p in s.get("ports", [])]
    assert ports == [("service", "127.0.0.1")]


def test_the_compose_files_commands_run_a_users_bars_against_real_servers(servers, tmp_path):
    write_frame(bars_frame(planted(30)), tmp_path / "bars.csv")
    chosen = {"QTNET_DEMO_BARS": "bars.csv", "QTNET_DEMO_INSTRUMENT": "IF", "QTNET_TOKEN": TOKEN}
    text = re.sub(
        r"\$\{(\w+):-([^}]*)\}",
        lambda match: chosen.get(match[1], match[2]),
        (ROOT / "docker-compose.yml").read_text(),
    )
    compose, port = yaml.safe_load(text)["services"], free_port()

    def here(name):
        """The container's arguments and variables, with only the addresses made local."""
        variables = {key: value or "" for key, value in compose[name]["environment"].items()}
        assert servers.keys() < variables.keys()
        local = {"0.0.0.0": "127.0.0.1", "8000": port}
        return [local.get(a, a) for a in compose[name]["command"][1:]], variables | servers

    arguments, variables = here("trainer")
    first, second = qtnet(*arguments, **variables), qtnet(*arguments, **variables)
    assert (first.returncode, second.returncode) == (0, 0), first.stderr
    assert ("Training" in first.stderr, "Training" in second.stderr) == (True, False)
    arguments, variables = here("service")
    with Service(*arguments, port=port, **variables) as service:
        probe = compose["service"]["healthcheck"]["test"][-1].replace("8000", str(port))
        subprocess.run([sys.executable, "-c", probe], check=True)
        (model,) = qtnet_json("models", "list", **variables)["models"]
        assert bars_traded(service, model["name"]) >= 3 * 240
    assert "Training" not in service.log
