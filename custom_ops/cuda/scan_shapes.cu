// Launch shapes for the scans. The constants were chosen with scripts/benchmark on an H100.
#include "cuda/scan.cuh"

namespace ortmetrics::cuda {
namespace {

constexpr int kWarpBits = 5;
constexpr int kBlockBits = 8;
static_assert(1 << kWarpBits == kWarp && 1 << kBlockBits == kThreads);

constexpr int kLongestShare = 16;  // in `lane_loads`; more leaves multiprocessors idle at the end
constexpr int kShortestShare = 2;  // in loads
constexpr int kSplitWaves = 2;
constexpr int kMostSplits = 2048;

constexpr int kLongestTileRowBytes = 256;  // so that a tile has a row for each thread
constexpr int kTileBytes = 16 << 10;

int floor_log2(int64_t value) { return 63 - __builtin_clzll(std::max<int64_t>(value, 1)); }
int ceil_log2(int64_t value) { return value <= 1 ? 0 : floor_log2(value - 1) + 1; }

}  // namespace

LaneShape choose_lanes(const Layout& layout, int vector_size, int lane_loads, int resident_blocks) {
  const int64_t rows = layout.rows();
  const int load_size = vector_size != 0 ? vector_size : kGatherSize;
  const int64_t loads = layout.classes / load_size;

  LaneShape shape{};
  shape.adjacent_bits = std::min(ceil_log2(layout.inner), kWarpBits);
  if (vector_size != 0) {
    // Up to four lanes as soon as each has a batch of loads, so that loads take whole sectors.
    shape.lane_bits = std::clamp(floor_log2(loads / lane_loads),
                                 std::min(floor_log2(loads / kVectorsInFlight), 2), kWarpBits);
  } else {
    shape.lane_bits = kWarpBits - shape.adjacent_bits;
  }
  const auto lane_share = [&] { return loads >> shape.lane_bits; };
  while (shape.adjacent_bits + shape.lane_bits < kBlockBits && lane_share() >= 2 * kShortestShare &&
         ((rows << shape.lane_bits) < resident_blocks * kThreads * 2 ||
          lane_share() > kLongestShare * lane_loads)) {
    ++shape.lane_bits;
  }
  shape.groups = ceil_div<int64_t>(rows, shape.group_rows());

  int64_t splits = 1;
  if (0 < shape.groups && shape.groups <= std::min(resident_blocks, kMaxSplitGroups)) {
    const int64_t wanted = resident_blocks * kSplitWaves / shape.groups;
    // Short shares are worth their merge only while the device is not yet full.
    const int64_t to_fill = resident_blocks / shape.groups;
    splits = std::max(std::min(wanted, lane_share() / (2 * lane_loads)),
                      std::min(to_fill, lane_share() / kVectorsInFlight));
    splits = std::clamp<int64_t>(splits, 1, kMostSplits);
  }
  const int64_t classes = std::max<int64_t>(layout.classes, 1);
  const int64_t granule = int64_t{load_size} << shape.lane_bits;
  shape.split_classes = static_cast<Class>(ceil_div(classes, splits * granule) * granule);
  shape.splits = static_cast<unsigned>(ceil_div<int64_t>(classes, shape.split_classes));
  return shape;
}

bool fits_tile(const Layout& layout, int element_bytes) {
  return layout.rows() > 0 && layout.classes > 0 &&
         int64_t{layout.classes} * element_bytes <= kLongestTileRowBytes;
}

TileShape choose_tiles(const Layout& layout, int element_bytes, int label_bytes) {
  const int classes = layout.classes;
  const int row_bytes = (classes * element_bytes) + label_bytes;
  const int most_rows = std::max(kTileBytes / row_bytes / kTileThreads, 1) * kTileThreads;

  TileShape shape{};
  int elements = 0;
  if (layout.inner <= most_rows) {
    shape.pitch = static_cast<int>(layout.inner);
    shape.slab_reciprocal = reciprocal_of(shape.pitch);
    shape.rows = most_rows / shape.pitch * shape.pitch;
    shape.tiles = ceil_div<int64_t>(layout.rows(), shape.rows);
    elements = shape.rows * classes;
  } else {
    shape.tiles_per_slab = static_cast<int>(ceil_div<int64_t>(layout.inner, most_rows));
    shape.rows = most_rows;
    shape.tiles = layout.outer * shape.tiles_per_slab;
    // A gap of one vector, in the narrowest type, keeps two runs from sharing a vector.
    shape.pitch = shape.rows + kVectorBytes + static_cast<int>(layout.inner % kVectorBytes);
    elements = shape.pitch * classes;
  }
  shape.capacity = (ceil_div(elements, kVectorBytes) + 1) * kVectorBytes;
  shape.shared_bytes =
      (shape.capacity * element_bytes) + (shape.rows * label_bytes) + (2 * kVectorBytes);
  return shape;
}

}  // namespace ortmetrics::cuda
