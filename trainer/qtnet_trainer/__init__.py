"""Train QTNet policies offline, and judge them."""
