// Pointers to the one or two score tensors of a scan, which the walks advance and read together.
#pragma once

#include "cuda/pack.cuh"

namespace ortmetrics::cuda {

// The strides that a gather takes.
struct Adjacent {
  __device__ unsigned times(int i) const { return i; }
};

// As a table among a kernel's parameters, multiples cost no instruction.
class Steps {
 public:
  Steps() = default;
  explicit Steps(unsigned stride) {
    for (unsigned i = 0; i <= kMost; ++i) multiples_[i] = i * stride;
  }

  __device__ unsigned times(int i) const { return multiples_[i]; }

 private:
  static constexpr int kMost = 16;
  unsigned multiples_[kMost + 1];
};

template <class T>
struct Source {
  static constexpr int kVectorSize = kVectorBytes / sizeof(T);
  static constexpr int kElementBytes = sizeof(T);

  const T* data;

  __device__ Source operator+(int64_t offset) const { return {data + offset}; }

  // The elements from here to the next address that suits load<N>.
  template <int N>
  __host__ __device__ Class lead() const {
    return (0 - (reinterpret_cast<uintptr_t>(data) / sizeof(T))) % N;
  }
  bool vectors_line_up() const { return true; }

  template <int N>
  __device__ Pack<T, N> load() const {
    return Pack<T, N>::load(data);
  }

  template <int N, class Stride>
  __device__ Pack<T, N> gather(const Stride& stride) const {
    Pack<T, N> pack;
#pragma unroll
    for (int i = 0; i < N; ++i) pack.values[i] = data[i == 0 ? 0 : stride.times(i)];
    return pack;
  }

  template <class Visit>
  void for_each(Visit visit) const {
    visit(data, sizeof(T));
  }

  // Replaces each pointer with move(pointer, bytes in an element).
  template <class Move>
  __device__ Source moved(Move move) const {
    return {reinterpret_cast<const T*>(move(data, sizeof(T)))};
  }
};

// A tensor whose type is known only at run time, for pairs too rare to compile a kernel for.
template <class R>
struct AnySource {
  static constexpr int kVectorSize = 0;
  static constexpr int kElementBytes = sizeof(R);

  Array array;

  __device__ AnySource operator+(int64_t offset) const {
    return {{array.as<char>() + (offset * size_of(array.type)), array.type}};
  }

  template <int N, class Stride>
  __device__ Pack<R, N> gather(const Stride& stride) const {
    switch (array.type) {
      case Type::kFloat16:
        return gather_as<Half, N>(stride);
      case Type::kBfloat16:
        return gather_as<Bfloat, N>(stride);
      case Type::kFloat64:
        return gather_as<double, N>(stride);
      case Type::kInt8:
        return gather_as<int8_t, N>(stride);
      case Type::kUint8:
        return gather_as<uint8_t, N>(stride);
      default:
        return gather_as<float, N>(stride);
    }
  }

  template <class Visit>
  void for_each(Visit visit) const {
    visit(array.data, size_of(array.type));
  }

  template <class Move>
  __device__ AnySource moved(Move move) const {
    return {{move(array.data, size_of(array.type)), array.type}};
  }

 private:
  template <class T, int N, class Stride>
  __device__ Pack<R, N> gather_as(const Stride& stride) const {
    const Pack<T, N> narrow = Source<T>{array.as<T>()}.template gather<N>(stride);
    Pack<R, N> pack;
#pragma unroll
    for (int i = 0; i < N; ++i) pack.values[i] = static_cast<R>(narrow[i]);
    return pack;
  }
};

template <class A, class B>
struct Pair {
  A a;
  B b;
};

template <class A, class B>
struct SourcePair {
  static constexpr int kVectorSize =
      std::min({A::kVectorSize, B::kVectorSize, 8});  // or registers run out
  static constexpr int kElementBytes = A::kElementBytes + B::kElementBytes;

  A a;
  B b;

  __device__ SourcePair operator+(int64_t offset) const { return {a + offset, b + offset}; }

  template <int N>
  __host__ __device__ Class lead() const {
    return a.template lead<N>();
  }
  bool vectors_line_up() const { return lead<kVectorSize>() == b.template lead<kVectorSize>(); }

  template <int N>
  __device__ auto load() const {
    return pair(a.template load<N>(), b.template load<N>());
  }

  template <int N, class Stride>
  __device__ auto gather(const Stride& stride) const {
    return pair(a.template gather<N>(stride), b.template gather<N>(stride));
  }

  template <class Visit>
  void for_each(Visit visit) const {
    a.for_each(visit);
    b.for_each(visit);
  }

  template <class Move>
  __device__ SourcePair moved(Move move) const {
    return {a.moved(move), b.moved(move)};
  }

 private:
  template <class X, class Y>
  __device__ static Pair<X, Y> pair(const X& x, const Y& y) {
    return {x, y};
  }
};

}  // namespace ortmetrics::cuda
