"""`gpu_timer.load`: requests at a fixed concurrency or a fixed rate, as a source of figures."""
