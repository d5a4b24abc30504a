// Resizing. A lane holds one pixel, so the first pass turns a vector's worth of rows on their side.
#if defined(OM_CPU_RESIZE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OM_CPU_RESIZE_INL_H
#undef OM_CPU_RESIZE_INL_H
#else
#define OM_CPU_RESIZE_INL_H
#endif

HWY_BEFORE_NAMESPACE();
namespace ortmetrics::cpu::HWY_NAMESPACE::resizing {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::ScalableTag<int32_t>;
using Lanes = hn::Vec<Tag>;
inline constexpr int64_t kLanes = hn::MaxLanes(Tag());

// Blends vectors of pixels that lie `pitch` apart.
HWY_INLINE Lanes blend(const int32_t* pixels, int64_t pitch, const std::vector<int32_t>& weights) {
  const Tag d;
  const Lanes byte = hn::Set(d, 0xFF);
  Lanes red = hn::Set(d, 1U << (kWeightBits - 1U));  // so that the shift below rounds
  Lanes green = red;
  Lanes blue = red;
  for (const int32_t weight : weights) {
    const Lanes pixel = hn::LoadU(d, pixels);
    const Lanes factor = hn::Set(d, weight);
    red = hn::MulAdd(hn::And(pixel, byte), factor, red);
    green = hn::MulAdd(hn::And(hn::ShiftRight<8>(pixel), byte), factor, green);
    blue = hn::MulAdd(hn::And(hn::ShiftRight<16>(pixel), byte), factor, blue);
    pixels += pitch;
  }
  red = hn::Clamp(hn::ShiftRight<kWeightBits>(red), hn::Zero(d), byte);
  green = hn::Clamp(hn::ShiftRight<kWeightBits>(green), hn::Zero(d), byte);
  blue = hn::Clamp(hn::ShiftRight<kWeightBits>(blue), hn::Zero(d), byte);
  return hn::Or3(red, hn::ShiftLeft<8>(green), hn::ShiftLeft<16>(blue));
}

// Gives the rows that the second pass reads, each `pitch` long.
inline std::vector<int32_t> across(const ResizeJob& job, int64_t pitch) {
  const Taps& taps = job.across;
  const int64_t rows = job.down.end - job.down.begin;
  std::vector<int32_t> narrowed(rows * pitch);
  std::vector<int32_t> turned((taps.end - taps.begin) * kLanes);
  std::array<int32_t, kLanes> column{};
  for (int64_t top = 0; top < rows; top += kLanes) {
    const int64_t count = std::min(kLanes, rows - top);
    for (int64_t lane = 0; lane < count; ++lane) {
      const uint8_t* row = job.pixels + ((job.down.begin + top + lane) * job.width * 4);
      for (int64_t x = taps.begin; x < taps.end; ++x) {
        std::memcpy(&turned[((x - taps.begin) * kLanes) + lane], row + (x * 4), 4);
      }
    }
    for (int64_t x = 0; x < taps.outputs(); ++x) {
      const Taps::Run& run = taps.runs[x];
      const int32_t* source = &turned[(run.first - taps.begin) * kLanes];
      hn::StoreU(blend(source, kLanes, run.weights), Tag(), column.data());
      for (int64_t lane = 0; lane < count; ++lane) {
        narrowed[((top + lane) * pitch) + x] = column[lane];
      }
    }
  }
  return narrowed;
}

inline void resize(const ResizeJob& job) {
  const int64_t width = job.across.outputs();
  const int64_t height = job.down.outputs();
  const int64_t pitch = round_up(width, kLanes);
  const std::vector<int32_t> narrowed = across(job, pitch);
  const hn::Rebind<uint8_t, Tag> bytes;
  const hn::RebindToUnsigned<Tag> words;
  for (int64_t y = 0; y < height; ++y) {
    const Taps::Run& run = job.down.runs[y];
    const int32_t* source = &narrowed[(run.first - job.down.begin) * pitch];
    for (int64_t x = 0; x < width; x += kLanes) {
      auto pixels = hn::BitCast(words, blend(source + x, pitch, run.weights));
      for (int64_t channel = 0; channel < 3; ++channel) {
        uint8_t* place = job.planes + (((channel * height) + y) * width) + x;
        hn::StoreN(hn::TruncateTo(bytes, pixels), bytes, place, width - x);
        pixels = hn::ShiftRight<8>(pixels);
      }
    }
  }
}

}  // namespace ortmetrics::cpu::HWY_NAMESPACE::resizing
HWY_AFTER_NAMESPACE();
#endif
