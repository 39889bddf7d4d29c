"""`gpuperf doctor`: the clocks and the noise of this machine, checked on its own device."""
