"""`make gpu-check`: the whole product, tried in stages on a machine that has a GPU."""
