"""The timer: reading the clocks, warming up, deciding when to stop, and what to doubt."""
