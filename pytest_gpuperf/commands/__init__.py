"""What the `gpuperf` command does. `cli.py` reads its arguments."""
