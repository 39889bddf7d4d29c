"""Why a test got slower, from two profiles. Nothing here decides a verdict."""
