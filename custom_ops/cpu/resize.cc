#include "cpu/resize.h"

#include <algorithm>
#include <cmath>

namespace ortmetrics::cpu {
namespace {

double triangle(double distance) { return std::max(1 - distance, 0.0); }

// Keys' cubic convolution, with a = -0.5.
double cubic_spline(double distance) {
  if (distance < 1) return (((1.5 * distance) - 2.5) * distance * distance) + 1;
  if (distance < 2) return (((((distance - 5) * distance) + 8) * distance) - 4) * -0.5;
  return 0;
}

}  // namespace

// The order of each rounding step is Pillow's, so that the weights are the same to the bit.
Taps::Taps(int64_t before, int64_t after, int64_t start, int64_t count, bool cubic)
    : runs(count), begin(before) {
  const double step = static_cast<double>(before) / static_cast<double>(after);
  const double stretch = std::max(step, 1.0);  // shrinking widens the filter
  const double reach = (cubic ? 2 : 1) * stretch;
  std::vector<double> reals;
  for (int64_t output = 0; output < count; ++output) {
    const double centre = (static_cast<double>(start + output) + 0.5) * step;
    const auto first = static_cast<int64_t>(std::max(centre - reach + 0.5, 0.0));
    const int64_t last = std::min(static_cast<int64_t>(std::floor(centre + reach + 0.5)), before);
    reals.clear();
    double total = 0;
    for (int64_t pixel = first; pixel < last; ++pixel) {
      const double distance = std::abs((static_cast<double>(pixel) - centre + 0.5) * (1 / stretch));
      total += reals.emplace_back(cubic ? cubic_spline(distance) : triangle(distance));
    }
    Run& run = runs[output];
    run.first = first;
    run.weights.reserve(reals.size());
    for (const double real : reals) {
      const double scaled = real / total * (1U << static_cast<unsigned>(kWeightBits));
      run.weights.push_back(static_cast<int32_t>(scaled + std::copysign(0.5, scaled)));
    }
    begin = std::min(begin, first);
    end = std::max(end, last);
  }
}

}  // namespace ortmetrics::cpu
