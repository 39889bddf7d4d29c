"""Files on disk: safe reading and writing, locks, and earlier formats."""
