"""Fresh processes: to record, to confirm a slowdown, and to take turns with the old code."""
