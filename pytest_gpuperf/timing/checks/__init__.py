"""Whether the timed calls did their work, and did it right. Nothing here runs on the clock."""
