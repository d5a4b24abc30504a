// ResizeImage: Pillow's resize and a crop, in one. It serves the image reader, and is in no graft.
#include "cpu/backend.h"
#include "ops/op.h"

namespace ortmetrics {
namespace {

constexpr int64_t kLongestSide = int64_t{1} << 28U;

// `frame` holds the resized length, and the start and length of the crop.
cpu::Taps taps_for(int64_t before, const int64_t* frame, bool cubic) {
  const int64_t after = frame[0];
  const int64_t start = frame[1];
  const int64_t count = frame[2];
  if (before < 1 || after > kLongestSide || start < 0 || count < 1 || count > after ||
      start > after - count) {
    fail("cannot resize ", before, " pixels to ", after, " and keep ", count, " from ", start);
  }
  return {before, after, start, count, cubic};
}

Compute create(const Attributes& attributes) {
  return
      [cubic = attributes.integer("cubic").value_or(0) != 0](const Call& call, Backend& backend) {
        const Tensor pixels = call.input(0, "pixels", {Type::kUint8});
        const Tensor frame = call.input(1, "frame", {Type::kInt64});
        if (pixels.shape.size() != 3 || pixels.shape[2] != 4 || frame.shape != Shape{2, 3}) {
          fail("pixels and frame have shapes ", to_text(pixels.shape), " and ",
               to_text(frame.shape), ", but must have [rows, columns, 4] and [2, 3]");
        }
        const auto* sides = frame.array.as<int64_t>();
        cpu::ResizeJob job{pixels.array.as<uint8_t>(), pixels.shape[1],
                           taps_for(pixels.shape[0], sides, cubic),
                           taps_for(pixels.shape[1], sides + 3, cubic), nullptr};
        job.planes = call.output<uint8_t>(0, {3, job.down.outputs(), job.across.outputs()});
        cpu::host(backend).run(job);
      };
}

}  // namespace

Op resize_image_op() {
  return {"ResizeImage", {kAnyInput, kAnyInput}, {{ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8}}, create};
}

}  // namespace ortmetrics
