"""Results for people: plain text, and one HTML page that opens offline."""
