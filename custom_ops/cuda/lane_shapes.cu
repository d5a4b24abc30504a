// Launch shapes for contiguous rows. The constants were chosen with scripts/benchmark on an H100.
#include "cuda/scan_lanes.cuh"

namespace ortmetrics::cuda {
namespace {

constexpr int kWarpBits = 5;
constexpr int kBlockBits = 8;
static_assert(1 << kWarpBits == kWarp && 1 << kBlockBits == kThreads);

constexpr int kLongestShare = 16;  // in `lane_loads`; more leaves multiprocessors idle at the end
constexpr int kShortestShare = 2;  // in loads
constexpr int kSplitWaves = 2;
constexpr int kUnevenWaves = 5;

int floor_log2(int64_t value) { return 63 - __builtin_clzll(std::max<int64_t>(value, 1)); }

}  // namespace

LaneShape choose_lanes(const Layout& layout, int vector_size, int lane_loads, int resident_blocks) {
  const int64_t rows = layout.rows();
  const int64_t loads = layout.classes / vector_size;

  LaneShape shape{};
  // Up to four lanes as soon as each has a batch of loads, so that loads take whole sectors.
  shape.lane_bits = std::clamp(floor_log2(loads / lane_loads),
                               std::min(floor_log2(loads / kVectorsInFlight), 2), kWarpBits);
  const auto lane_share = [&] { return loads >> shape.lane_bits; };
  while (shape.lane_bits < kBlockBits && lane_share() >= 2 * kShortestShare &&
         ((rows << shape.lane_bits) < resident_blocks * kThreads * 2 ||
          lane_share() > kLongestShare * lane_loads)) {
    ++shape.lane_bits;
  }
  shape.groups = ceil_div<int64_t>(rows, shape.group_rows());

  int64_t splits = 1;
  if (0 < shape.groups && shape.groups <= resident_blocks) {
    const int64_t wanted = resident_blocks * kSplitWaves / shape.groups;
    // Short shares are worth their merge only while the device is not yet full.
    const int64_t to_fill = resident_blocks / shape.groups;
    splits = std::max(std::min(wanted, lane_share() / (2 * lane_loads)),
                      std::min(to_fill, lane_share() / kVectorsInFlight));
  } else if (shape.groups > 0 && shape.groups % resident_blocks < resident_blocks / 2) {
    // A last wave this empty would leave memory idle for as long as a block takes.
    const int64_t wanted = resident_blocks * kUnevenWaves / (shape.groups + 1);
    splits = std::min(wanted, lane_share() / (2 * lane_loads));
  }
  shape.splits = Splits::of(layout, shape.groups, splits, int64_t{vector_size} << shape.lane_bits);
  return shape;
}

}  // namespace ortmetrics::cuda
