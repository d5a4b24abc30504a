// Launch shapes for tiles and strips. The constants were chosen with scripts/benchmark on an H100.
#include "cuda/scan_strips.cuh"
#include "cuda/scan_tiles.cuh"

namespace ortmetrics::cuda {
namespace {

// With their padding, tiles must stay within the 48 KB that every GPU gives a block.
constexpr int kShortRowBytes = 224;
constexpr int kTileThreads = 128;
constexpr int kTileBytes = 22 << 10;
constexpr int kTileBlocks = 64;  // for each multiprocessor: several waves even out their speeds
constexpr int kStripBytes = 44 << 10;
constexpr int kStripWaves = 8;
constexpr int kShortestRunBytes = 96;  // that is worth having whole rows for
constexpr int kRunBytes = 256;         // otherwise
constexpr int kLaneShare = 32;         // classes of a tile, to repay a lane's merge
constexpr int kPackClasses = 16;
constexpr int kSectorBytes = 32;

// In elements. A thread copies one vector of a run.
int longest_run(const Tensors& tensors) {
  return (kTileThreads - 1) * kVectorBytes / tensors.widest / kWarp * kWarp;
}

// In elements. Slabs of a round size would put the rows of a warp in the same few memory banks.
int slab_padding(const Layout& layout, const Tensors& tensors) {
  const int vector = kVectorBytes / tensors.narrowest;
  const int64_t slab = layout.classes * layout.inner;
  const bool round = slab > 0 && slab % (4 * vector) == 0;
  return round && layout.inner < kWarp && slab <= longest_run(tensors) ? vector : 0;
}

// In elements. The gap keeps two runs from sharing a vector.
int run_pitch(const Layout& layout, const Tensors& tensors, int rows) {
  const int least = rows + (2 * kVectorBytes / tensors.narrowest);
  return least + ((layout.inner - least) & ((kSectorBytes / tensors.narrowest) - 1));
}

// A tile's share of any of its tensors, in elements.
struct Runs {
  int64_t count;
  int64_t length;
  int64_t stride;
  int64_t pitch;
};

// Appends a tensor of `total` elements to the tile's buffer.
Stage add_stage(TileShape& shape, const Tensors::Tensor& tensor, int64_t total, const Runs& runs) {
  const int size = tensor.size;
  Stage stage{static_cast<const char*>(tensor.data), total * size};
  const int64_t reach = ((runs.count - 1) * runs.stride) + runs.length;
  stage.last_inside = ((total - reach) * size) - (2 * kVectorBytes);
  stage.offset = shape.bytes;
  const int64_t held = ((runs.count - 1) * runs.pitch) + runs.length;
  shape.bytes += round_up((held * size) + kLineBytes + (2 * kVectorBytes), kLineBytes);
  if (runs.count == 1) return stage;

  stage.stride = runs.stride * size;
  stage.pitch = runs.pitch * size;
  const auto address = reinterpret_cast<uintptr_t>(tensor.data);
  const int skew = stage.stride % kVectorBytes == 0 ? address % kVectorBytes : kVectorBytes - size;
  stage.run_vectors = ceil_div<int64_t>((runs.length * size) + skew, kVectorBytes);
  stage.runs_at_once = shape.threads / stage.run_vectors;
  stage.by_run_vectors = Divisor(stage.run_vectors);
  return stage;
}

// `rows` must be whole slabs, or fewer than one and a whole number of vectors.
TileShape tile_of(const Layout& layout, const Tensors& tensors, int rows, int classes,
                  int threads) {
  TileShape shape{};
  shape.rows = rows;
  shape.classes = classes;
  shape.threads = threads;
  Runs runs{1, rows * classes, 0, 0};
  if (layout.inner <= rows) {
    const int inner = static_cast<int>(layout.inner);
    const int slab = classes * inner;
    const int padding = rows > inner ? slab_padding(layout, tensors) : 0;
    shape.tiles = ceil_div<int64_t>(layout.rows(), rows);
    shape.class_pitch = inner;
    shape.slab_gap = slab + padding - inner;
    shape.by_slab_rows = Divisor(inner);
    if (padding != 0) runs = {rows / inner, slab, slab, slab + padding};
  } else {
    shape.tiles_per_slab = ceil_div<int64_t>(layout.inner, rows);
    shape.tiles = layout.outer * shape.tiles_per_slab;
    shape.class_pitch = run_pitch(layout, tensors, rows);
    if (classes > 0) runs = {classes, rows, layout.inner, shape.class_pitch};
  }
  for (int i = 0; i < tensors.count; ++i) {
    shape.scores[i] = add_stage(shape, tensors.scores[i], layout.rows() * layout.classes, runs);
  }
  return shape;
}

struct Cut {
  Cut(int64_t rows, int64_t classes)
      : rows(rows),
        classes(classes),
        lanes(std::clamp<int64_t>(classes / kLaneShare, 1, kThreads / rows)) {}

  int rows;
  int classes;
  int lanes;
};

// The size of a strip's tiles. Whole rows come first, because their labels' scores then need no
// read of their own.
Cut cut_strips(const Layout& layout, const Tensors& tensors) {
  const int64_t inner = layout.inner;
  const int64_t classes = layout.classes;
  const int64_t capacity = kStripBytes / tensors.score_bytes;
  const int64_t slab = (classes * inner) + slab_padding(layout, tensors);
  const int64_t slabs = std::min(capacity / slab, kThreads / inner);
  if (slabs > 0) return {slabs * inner, classes};

  const int step = kVectorBytes / tensors.narrowest;
  const int widest = std::min(kThreads, longest_run(tensors));
  for (int most = widest; most * tensors.narrowest >= kShortestRunBytes; most -= step) {
    const int rows = even_part(inner, most, step);
    if (rows < inner && run_pitch(layout, tensors, rows) * classes <= capacity) {
      return {rows, classes};
    }
  }

  const int rows = inner <= kThreads
                       ? inner
                       : even_part(inner, std::min(kRunBytes / tensors.narrowest, widest), step);
  Cut cut(rows, capacity / (rows < inner ? run_pitch(layout, tensors, rows) : rows));
  const int batch = cut.classes >= kLaneShare ? cut.lanes * kPackClasses : 1;
  cut.classes = std::min(classes, even_part(classes, cut.classes / batch * batch, batch));
  return cut;
}

}  // namespace

bool has_short_rows(const Layout& layout, const Tensors& tensors) {
  return layout.rows() == 0 || int64_t{layout.classes} * tensors.score_bytes <= kShortRowBytes;
}

ShortRowShape choose_tiles(const Layout& layout, const Tensors& tensors, int multiprocessors) {
  if (layout.rows() == 0) {
    return {tile_of({0, 0, 1}, tensors, 1, 0, kTileThreads), Stage{}, Steps(1), 1};
  }
  const int row_bytes = (layout.classes * tensors.score_bytes) + tensors.labels.size;
  const int64_t to_fill = layout.rows() / (multiprocessors * kTileThreads * 4);
  const int64_t per_thread =
      std::min<int64_t>(kTileBytes / kTileThreads / (row_bytes + 1), to_fill);
  const int64_t most = std::max<int64_t>(per_thread, 1) * kTileThreads;
  const int64_t rows =
      layout.inner <= most
          ? most / layout.inner * layout.inner
          : even_part(layout.inner, std::min<int64_t>(most, longest_run(tensors)), kWarp);
  ShortRowShape shape{tile_of(layout, tensors, rows, layout.classes, kTileThreads)};
  shape.labels = add_stage(shape.tile, tensors.labels, layout.rows(), {1, rows, 0, 0});
  shape.steps = Steps(shape.tile.class_pitch);
  shape.blocks = std::min<unsigned>(shape.tile.tiles, multiprocessors * kTileBlocks);
  return shape;
}

StripShape choose_strips(const Layout& layout, const Tensors& tensors, int state_bytes,
                         int resident_blocks) {
  const auto [rows, classes, lanes] = cut_strips(layout, tensors);
  const int threads = std::max<int>(round_up(rows * lanes, kWarp), kTileThreads);
  StripShape shape{tile_of(layout, tensors, rows, classes, threads)};
  shape.tile.bytes = std::max(shape.tile.bytes, threads * state_bytes);
  shape.lanes = lanes;
  shape.by_lanes = Divisor(lanes);
  shape.by_rows = Divisor(rows);
  shape.steps = Steps(lanes * shape.tile.class_pitch);

  // Few strips split evenly into one wave. Otherwise several waves hide the last one's gaps.
  const int64_t strips = shape.tile.tiles;
  const int waves = strips * 8 <= resident_blocks ? 1 : 3;
  shape.splits = Splits::of(layout, strips, resident_blocks * waves / strips, classes);
  shape.blocks = std::min<int64_t>(strips, resident_blocks * kStripWaves);
  return shape;
}

}  // namespace ortmetrics::cuda
