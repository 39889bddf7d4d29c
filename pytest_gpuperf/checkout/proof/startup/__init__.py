"""A folder of its own, because it goes on the path of every Python that a side starts."""
