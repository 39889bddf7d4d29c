def bench_gpu_time(fn, l2_flush=None, input_args=(), input_kwargs=None, cold_l2_cache=True):
    return "FlashInfer's own"
