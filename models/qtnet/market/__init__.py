"""Instruments, trading hours, bars and where they come from."""
