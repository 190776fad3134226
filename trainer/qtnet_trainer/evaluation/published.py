"""The dates and figures of "Deep Reinforcement Learning for Quantitative Trading"."""

from datetime import date

TRAIN_FROM, TEST_FROM, TEST_UNTIL = date(2015, 9, 28), date(2022, 11, 11), date(2023, 11, 10)

FIGURES = {  # by table, method and market: Tr (%), Sr, Vol and Mdd (%), as printed
    ("I", "Long & Hold", "IC"): "-8.32 / -0.318 / 0.746 / 62.84",
    ("I", "Short & Hold", "IC"): "9.53 / 0.167 / 0.658 / 49.30",
    ("I", "ddpg", "IC"): "-17.26 / -0.428 / 0.498 / 57.22",
    ("I", "qtnet", "IC"): "20.28 / 0.562 / 0.421 / 23.73",
    ("II", "rdpg", "IC"): "8.96 / 0.067 / 0.590 / 34.62",
    ("II", "rdpg-db", "IC"): "18.72 / 0.467 / 0.452 / 23.72",
    ("II", "rdpg-bc", "IC"): "31.24 / 0.619 / 0.427 / 29.81",
    ("II", "qtnet", "IC"): "36.26 / 0.742 / 0.411 / 25.37",
    ("III", "Dual Thrust", "IC"): "26.40 / 0.810 / 0.469 / 19.24",
    ("III", "Dual Thrust", "IF"): "-29.59 / -0.577 / 0.796 / 55.81",
    ("III", "qtnet", "IC"): "34.27 / 0.742 / 0.457 / 24.56",
    ("III", "qtnet", "IF"): "28.73 / 0.523 / 0.517 / 26.25",
}
