"""Fresh processes: to record, to look again, and to take turns with the old code.

The `scheduler` asks the `suite` what its decisions need, has `plan` make a wave of that, and has
the `crew` run it in processes from the `starter`.
`against` and `recorded` give the old code.
"""
