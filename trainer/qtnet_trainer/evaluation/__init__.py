"""Walk-forward evaluation, its verdict, and the paper's tables."""
