"""Files as particular vendors and platforms save them give the bars that were traded."""

import pytest

from qtnet.market.reader import read_bars
from support.saving import HEADER, save, table


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("Daë Môvä-Goçdôdô", "utf-8"),
        ("Daë Môvä-Goçdôdô", "utf-8-sig"),
        ("仇近纠锻", "utf-8"),
        ("螺纹钢", "gbk"),
        ("März", "utf-16"),
    ],
)
def test_text_is_not_garbled(name, encoding):
    text = table(HEADER + ",contract", row="{0},{1},{2},{3},{4},{5}," + name)
    assert read_bars(save("bars.csv", text, encoding), "IF").contract(0) == name
