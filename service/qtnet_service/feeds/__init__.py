"""Where bars come from, when nobody pushes them."""
