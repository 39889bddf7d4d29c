"""Arrays of any library: bringing them to the host, and checking their values and types."""
