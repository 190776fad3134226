"""The SQL of routing. Functions take a connection and never commit."""
