"""C++ and CUDA projects: what the compiler made of a kernel, and programs that time themselves."""
