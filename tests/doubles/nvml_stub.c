// libnvidia-ml with two cards, numbered the other way round from the CuPy double's.
// Environment variables set its answers; NVML_DENY makes the queries that it names fail.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DENIABLE if (getenv("NVML_DENY") && strstr(getenv("NVML_DENY"), __func__)) return 999

static long setting(const char *name, long usual) {
    return getenv(name) ? strtol(getenv(name), NULL, 0) : usual;
}

int nvmlInitWithFlags(unsigned flags) { DENIABLE; return 0; }
int nvmlSystemGetDriverVersion(char *text, unsigned size) {
    DENIABLE;
    snprintf(text, size, "%ld.1", setting("NVML_DRIVER", 580));
    return 0;
}
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 2; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *card) { *card = 0x3c - index; return 0; }
int nvmlDeviceGetHandleByPciBusId_v2(const char *id, long *card) {
    *card = strtol(id + 5, NULL, 16);
    return 0;
}
int nvmlDeviceGetName(long card, char *name, unsigned size) {
    snprintf(name, size, "NVIDIA Double 9000");
    return 0;
}
int nvmlDeviceGetEnforcedPowerLimit(long card, unsigned *mw) {
    DENIABLE;
    *mw = card == 0x3b ? 700000 : 350000;
    return 0;
}
int nvmlDeviceGetPowerUsage(long card, unsigned *mw) { DENIABLE; *mw = 250000; return 0; }
int nvmlDeviceGetMemoryInfo(long card, unsigned long long *memory) {
    DENIABLE;
    memory[2] = 1 << 30;
    return 0;
}
int nvmlDeviceGetUtilizationRates(long card, unsigned *rates) {
    DENIABLE;
    rates[0] = setting("NVML_LOAD", 0);
    return 0;
}
int nvmlDeviceGetClockInfo(long card, int type, unsigned *mhz) {
    DENIABLE;
    *mhz = setting("NVML_MHZ", 1980);
    return 0;
}
int nvmlDeviceGetTemperature(long card, int sensor, unsigned *celsius) {
    DENIABLE;
    *celsius = 84;
    return 0;
}
int nvmlDeviceGetCurrentClocksEventReasons(long card, unsigned long long *reasons) {
    DENIABLE;
    *reasons = setting("NVML_REASONS", 0);
    return 0;
}
int nvmlDeviceGetComputeMode(long card, int *mode) {
    *mode = setting("NVML_COMPUTE_MODE", 0);
    return 0;
}
int nvmlDeviceGetComputeRunningProcesses_v3(long card, unsigned *count, void *found) {
    *count = setting("NVML_PROCESSES", 1);
    return found ? 0 : 7;
}
