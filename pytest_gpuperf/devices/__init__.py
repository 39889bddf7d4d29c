"""Back ends. Each vendor library is imported by its own adapter alone, on first use."""
