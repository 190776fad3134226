import re
import stat

from support.ledger import every_item
from support.processes import TOKEN, Service, qtnet, qtnet_json
from support.servers import wait_for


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
    assert '"level": "error"' not in service.log  # though it was stopped with the page open
    with Service("demo") as again:
        assert every_item(again.http, "/v1/accounts/demo/fills")[: len(fills)] == fills
        assert bars_traded(again) > first
    assert "Training" not in again.log


def test_the_token_is_made_once_and_only_its_owner_can_read_it(tmp_path):
    token = qtnet_json("token")["token"]
    assert f"#token={token}" in qtnet("token").stdout
    assert stat.S_IMODE((tmp_path / "home" / "token").stat().st_mode) == 0o600
