"""`gpu_kernel`, with the real compilers of NVIDIA and Triton."""
