"""`gpuperf history`: trends and steps, from saved runs."""
