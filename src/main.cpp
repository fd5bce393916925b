#include <cstdlib>

#include "cli/program.h"

int main(int argc, char** argv) {
  // Arrow's own allocator holds on to a quarter more memory and is no faster here. Arrow takes this
  // choice only from the environment, and no other thread exists yet.
  setenv("ARROW_DEFAULT_MEMORY_POOL", "system", /*replace=*/0);  // NOLINT(concurrency-mt-unsafe)
  return static_cast<int>(penstock::cli::run_program(argc, argv));
}
