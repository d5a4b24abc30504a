// Registers the library and runs the grafted digits model on two images.
//
//   run_grafted LIBORTMETRICS.SO GRAFTED.ONNX
#include <onnxruntime_cxx_api.h>

#include <array>
#include <cstdint>
#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: run_grafted LIBORTMETRICS.SO GRAFTED.ONNX\n";
    return 2;
  }
  const Ort::Env env;
  Ort::SessionOptions options;
  options.RegisterCustomOpsLibrary(argv[1]);
  Ort::Session session(env, argv[2], options);

  // Each image is a vertical stroke. The second is labelled wrongly.
  std::array<float, 128> pixels{};
  for (size_t i = 0; i < pixels.size(); ++i) pixels[i] = i % 8 == 3 || i % 8 == 4 ? 1 : 0;
  std::array<int64_t, 2> labels{1, 0};
  const std::array<int64_t, 2> shape{2, 64};

  const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  const std::array inputs{
      Ort::Value::CreateTensor(memory, pixels.data(), pixels.size(), shape.data(), 2),
      Ort::Value::CreateTensor(memory, labels.data(), labels.size(), shape.data(), 1)};
  const std::array input_names{"pixels", "labels"};
  const std::array output_names{"sums/hits@1", "sums/rows"};
  const auto sums = session.Run(Ort::RunOptions(), input_names.data(), inputs.data(), inputs.size(),
                                output_names.data(), output_names.size());
  std::cout << "top1: " << *sums[0].GetTensorData<int64_t>() << "/"
            << *sums[1].GetTensorData<int64_t>() << "\n";
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
