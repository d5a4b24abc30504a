#include "cpu/plan.h"

#include <algorithm>

namespace ortmetrics::cpu {
namespace {

// Chosen with scripts/benchmark on AMD Zen 3. A run is one class of a slab's rows.
constexpr int kNarrowRunBytes = 32;        // below this, a slab's rows leave most lanes empty
constexpr int kFarRunBytes = 512;          // above this, classes are read in bands
constexpr int kShortRowBytes = 256;        // in a narrow slab; longer rows are scanned along
constexpr int kSmallestBlockBytes = 2048;  // repays a block's setup
constexpr int kCachedBytes = 16384;        // stays in L1
constexpr int kAcrossClasses = 256;
constexpr int kAlongClasses = 4096;  // stays in L1 between the passes of a softmax
constexpr int kTransposedBytes = 32768;
constexpr int64_t kSmallestTaskBytes = int64_t{128} << 10U;  // outweighs waking a thread
constexpr int64_t kMostTasks = 256;

}  // namespace

Plan::Plan(const Layout& layout, const Needs& needs) : layout(layout) {
  const int64_t classes = std::max<int64_t>(layout.classes, 1);
  const bool short_rows =
      classes <= kByteClasses && classes * needs.element_bytes <= kShortRowBytes;
  across = layout.inner == 1 ? classes <= needs.short_row_classes
                             : short_rows || layout.inner * needs.element_bytes >= kNarrowRunBytes;
  across ? cut_across(needs) : cut_along(needs);
  blocks_per_slab = block_rows < layout.inner ? ceil_div<int64_t>(layout.inner, block_rows) : 0;
  blocks = blocks_per_slab != 0 ? layout.outer * blocks_per_slab
                                : ceil_div<int64_t>(layout.rows(), block_rows);

  const int64_t bytes =
      layout.rows() * ((classes * needs.element_bytes) + int64_t{sizeof(int64_t)});
  const int64_t tasks = std::clamp<int64_t>(bytes / kSmallestTaskBytes, 1, kMostTasks);
  blocks_per_task = ceil_div(blocks, tasks);
  const int64_t pieces = ceil_div<int64_t>(classes, piece_classes);
  split_classes = ceil_div(pieces, std::max<int64_t>(tasks / blocks, 1)) * piece_classes;
  splits = ceil_div(classes, split_classes);
}

void Plan::cut_across(const Needs& needs) {
  const int64_t classes = std::max<int64_t>(layout.classes, 1);
  const int64_t inner = layout.inner;
  const int size = needs.element_bytes;
  const int64_t run_bytes = inner * size;
  const bool lone_slabs = run_bytes >= kNarrowRunBytes &&
                          (classes > kByteClasses || classes * run_bytes >= kSmallestBlockBytes);
  in_place = lone_slabs && needs.reads_strided;

  int64_t most_rows = most_block_rows(size);
  if (!in_place) {
    const int64_t fit = lone_slabs
                            ? std::max<int64_t>(kPackedElements / classes, 2 * kLineBytes)
                            : std::max(kCachedBytes / (classes * size), inner + kLineBytes - 1);
    most_rows = std::min<int64_t>(fit, kPackedRows) / kLineBytes * kLineBytes;
  }
  if (inner > most_rows) {
    block_rows = static_cast<int>(even_part(inner, most_rows, kLineBytes));
  } else {
    block_rows = static_cast<int>(lone_slabs ? inner : most_rows / inner * inner);
  }

  if (in_place && run_bytes > kFarRunBytes) {
    band = block_rows < inner ? 8 : 16;
    if (run_bytes % 1024 == 0) band = 4;  // every class is then in the same few cache sets
  }

  int64_t most_classes = size == 1 ? kByteClasses : kAcrossClasses;
  if (!in_place) most_classes = std::min<int64_t>(most_classes, kPackedElements / block_rows);
  if (in_place && band == 0) most_classes = std::min(most_classes, kCachedBytes / run_bytes);
  piece_classes = static_cast<int>(even_part(classes, most_classes));
}

// A block holds whole slabs, so that each cache line is read once.
void Plan::cut_along(const Needs& needs) {
  const int64_t classes = std::max<int64_t>(layout.classes, 1);
  const auto inner = static_cast<int>(layout.inner);
  in_place = inner == 1;
  const int elements = in_place ? kPackedElements : kTransposedBytes / needs.element_bytes;
  const int most_classes = std::min(kAlongClasses, elements / inner / kLineBytes * kLineBytes);
  piece_classes = static_cast<int>(classes <= std::min(kAlongClasses, elements / inner)
                                       ? classes
                                       : even_part(classes, most_classes, kLineBytes));
  const int rows = classes > piece_classes ? inner : elements / piece_classes;
  block_rows = std::min(rows, kPackedRows) / inner * inner;
}

}  // namespace ortmetrics::cpu
