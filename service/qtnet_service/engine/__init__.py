"""The use cases that change accounts, each in one visible transaction."""
