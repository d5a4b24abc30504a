// Pointers to the one or two score tensors of a scan, which the walks advance and read together.
#pragma once

#include "cuda/pack.cuh"

namespace ortmetrics::cuda {

template <class T>
struct Source {
  static constexpr int kVectorSize = kVectorBytes / sizeof(T);
  static constexpr int kElementBytes = sizeof(T);
  static constexpr int kTensors = 1;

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

  template <int N, class Offset>
  __device__ Pack<T, N> gather(Offset stride) const {
    Pack<T, N> pack;
#pragma unroll
    for (int i = 0; i < N; ++i) pack.values[i] = data[i * stride];
    return pack;
  }

  // Replaces each pointer with move(pointer, the same tensor's pointer in `origin`).
  template <class Move>
  __device__ Source moved(const Source& origin, Move move) const {
    return {move(data, origin.data)};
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

  template <int N, class Offset>
  __device__ Pack<R, N> gather(Offset stride) const {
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

 private:
  template <class T, int N, class Offset>
  __device__ Pack<R, N> gather_as(Offset stride) const {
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
  static constexpr int kTensors = 2;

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

  template <int N, class Offset>
  __device__ auto gather(Offset stride) const {
    return pair(a.template gather<N>(stride), b.template gather<N>(stride));
  }

  template <class Move>
  __device__ SourcePair moved(const SourcePair& origin, Move move) const {
    return {a.moved(origin.a, move), b.moved(origin.b, move)};
  }

 private:
  template <class X, class Y>
  __device__ static Pair<X, Y> pair(const X& x, const Y& y) {
    return {x, y};
  }
};

}  // namespace ortmetrics::cuda
