"""The deciding layer, in pure functions. docs/verdicts.md explains the rule.

Evidence -> its premises -> a Comparison for each Metric -> one Result
"""
