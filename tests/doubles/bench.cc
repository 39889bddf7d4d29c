// A Google Benchmark program whose times are scripted. ./bench.txt holds the time of "BM_slowed".
#include <benchmark/benchmark.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <fstream>

static void spend(benchmark::State &state, double ms) {
  for (auto _ : state) state.SetIterationTime(ms / 1000);
  state.counters["hits"] = 100 / ms;
  state.counters["unknown"] = NAN;
  if (const char *log = getenv("BENCH_LOG")) std::ofstream(log, std::ios::app) << ms << "\n";
}

int main(int argc, char **argv) {
  double ms = 0;
  std::ifstream("bench.txt") >> ms;
  auto slowed = [=](benchmark::State &state) {
    printf("last words\n");
    fflush(stdout);
    if (ms == -1) state.SkipWithError("no device");
    if (ms == -2) abort();
    while (ms == -3) puts("last words"), fflush(stdout), usleep(1000);
    static bool loaded = !getenv("BENCH_LOADS");
    spend(state, loaded ? ms : 40);
    loaded = true;
  };
  if (ms) benchmark::RegisterBenchmark("BM_slowed<int, (a|b)[2]+>", slowed)->UseManualTime();
  benchmark::RegisterBenchmark("BM_steady", spend, 7)->UseManualTime()->Unit(benchmark::kMicrosecond);
  if (getenv("BENCH_TWIN")) benchmark::RegisterBenchmark("BM_steady", spend, 9)->UseManualTime();
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}
