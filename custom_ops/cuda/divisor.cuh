// Division by a number that is fixed before the launch.
#pragma once

#include <cstdint>

namespace ortmetrics::cuda {

// Divides numbers whose product with the divisor is below 2**32.
class Divisor {
 public:
  Divisor() = default;
  explicit Divisor(unsigned value) : reciprocal_((UINT32_MAX / value) + 1) {}

  __device__ unsigned divide(unsigned n) const {
    return reciprocal_ == 0 ? n : __umulhi(n, reciprocal_);
  }

 private:
  unsigned reciprocal_ = 1;  // by default, every quotient is 0
};

}  // namespace ortmetrics::cuda
