"""What one call does, as its library's profiler tells it. None of it decides a latency."""
