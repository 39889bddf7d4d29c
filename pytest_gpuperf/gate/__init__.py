"""The decision engine, in pure functions. docs/verdicts.md explains the rules.

Evidence -> a Finding from each check -> one Decision
"""
