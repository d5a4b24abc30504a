// Resizes an image with Pillow's arithmetic: 8-bit samples, fixed-point weights, columns first.
#pragma once

#include <cstdint>
#include <vector>

namespace ortmetrics::cpu {

inline constexpr int kWeightBits = 22;

// Along one axis, the run of source pixels that each output pixel blends.
struct Taps {
  struct Run {
    int64_t first;
    std::vector<int32_t> weights;  // they sum to about 1 << kWeightBits
  };

  // For outputs `start` to `start + count - 1`, of an axis that goes from `before` to `after`.
  Taps(int64_t before, int64_t after, int64_t start, int64_t count, bool cubic);

  int64_t outputs() const { return static_cast<int64_t>(runs.size()); }

  std::vector<Run> runs;
  int64_t begin = 0;  // of all the source pixels that are read
  int64_t end = 0;
};

struct ResizeJob {
  const uint8_t* pixels;  // [rows, width, 4]: red, green, blue and a byte that is not read
  int64_t width;
  Taps down;
  Taps across;
  uint8_t* planes;  // [3, down.outputs(), across.outputs()]
};

}  // namespace ortmetrics::cpu
