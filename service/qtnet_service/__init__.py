"""The trading service: bars in, one transaction, signals and a ledger out."""
