"""Between the records and the judge: what is gated of each source, and the `Result`."""
