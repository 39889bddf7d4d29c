"""Fresh processes: to record, to look again, and to take turns with the old code.

`rounds` runs whatever the `suite`'s decisions ask for. `against` and `recorded` give the old code.
"""
