// Asks NVIDIA's calculator for the blocks on a multiprocessor, once for each line of its input.
#include <cuda_occupancy.h>
#include <iostream>

int main() {
  int capability, threads, registers, shared, barriers, most_threads, shared_kib;
  while (std::cin >> capability >> threads >> registers >> shared >> barriers >> most_threads >>
         shared_kib) {
    cudaOccDeviceProp device;
    device.computeMajor = capability / 10;
    device.computeMinor = capability % 10;
    device.maxThreadsPerBlock = 1024;
    device.maxThreadsPerMultiprocessor = most_threads;
    device.regsPerBlock = device.regsPerMultiprocessor = 65536;
    device.warpSize = 32;
    device.numSms = 1;
    device.sharedMemPerBlock = 48 * 1024;
    device.sharedMemPerMultiprocessor = shared_kib * 1024;
    device.reservedSharedMemPerBlock = capability >= 80 ? 1024 : 0;
    device.sharedMemPerBlockOptin = shared_kib * 1024 - device.reservedSharedMemPerBlock;

    cudaOccFuncAttributes kernel;
    kernel.maxThreadsPerBlock = 1024;
    kernel.numRegs = registers;
    kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
    kernel.maxDynamicSharedSizeBytes = shared;
    kernel.numBlockBarriers = barriers;

    cudaOccDeviceState state;
    cudaOccResult result;
    if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &kernel, &state, threads, shared))
      return 1;
    std::cout << result.activeBlocksPerMultiprocessor << "\n";
  }
}
