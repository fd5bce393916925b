#include <cstdlib>
#include <thread>

#include <malloc.h>

#include "cli/program.h"
#include "s3/store.h"

int main(int argc, char** argv) {
  // Arrow's own allocator holds on to a quarter more memory and is no faster here. Arrow takes this
  // choice only from the environment, and no other thread exists yet.
  setenv("ARROW_DEFAULT_MEMORY_POOL", "system", /*replace=*/0);  // NOLINT(concurrency-mt-unsafe)
  // Likewise, this keeps Amazon's library from asking the machine's metadata service.
  setenv("AWS_EC2_METADATA_DISABLED", "true", /*replace=*/1);  // NOLINT(concurrency-mt-unsafe)
  // Batches come and go in megabytes. By default the heap would give each back to the system, and
  // take a page fault for every 4 KiB of the next. With few arenas, what is kept is soon used
  // again.
  mallopt(M_MMAP_THRESHOLD, 16 << 20);  // NOLINT(concurrency-mt-unsafe)
  mallopt(M_TRIM_THRESHOLD, 32 << 20);  // NOLINT(concurrency-mt-unsafe)
  const auto cores = static_cast<int>(std::thread::hardware_concurrency());
  mallopt(M_ARENA_MAX, cores);  // NOLINT(concurrency-mt-unsafe)
  const penstock::s3::Library s3;
  return static_cast<int>(penstock::cli::run_program(argc, argv));
}
