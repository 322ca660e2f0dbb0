#include "client/verbs/gpus.hpp"

#include <map>

#include "tests/verbs/samples.hpp"

namespace rdzv::verbs {
namespace {

// The digits of those among four GPUs that the variables show.
std::string shown(unsigned vendor, const std::map<std::string, std::string>& variables) {
  std::vector<Gpu> gpus;
  for (const char* digit : {"0", "1", "2", "3"})
    gpus.push_back({digit, {}, vendor, fmt::format("GPU-{}abc-def", digit)});
  std::string digits;
  for (const Gpu& gpu : visible_gpus(gpus, [&](const char* name) {
         return variables.contains(name) ? variables.at(name).c_str() : nullptr;
       }))
    digits += gpu.address;
  return digits;
}

TEST_CASE("NVIDIA's variable takes indexes and the starts of UUIDs, up to the first bad entry") {
  const auto with = [](const char* list) {
    return shown(0x10de, {{"CUDA_VISIBLE_DEVICES", list}});
  };
  CHECK(shown(0x10de, {{"HIP_VISIBLE_DEVICES", "1"}}) == "0123");
  CHECK(with("3, 1") == "31");
  CHECK(with("GPU-2abc,0") == "20");
  CHECK(with("1,-1,2") == "1");
  CHECK(with("").empty());
  CHECK(with("NoDevFiles").empty());
}

TEST_CASE("HIP's variable, or else CUDA's, counts within what ROCr's shows") {
  CHECK(shown(0x1002, {{"ROCR_VISIBLE_DEVICES", "2,3"}, {"HIP_VISIBLE_DEVICES", "1"}}) == "3");
  CHECK(shown(0x1002, {{"ROCR_VISIBLE_DEVICES", "2,3"}, {"CUDA_VISIBLE_DEVICES", "0"}}) == "2");
  CHECK(shown(0x1002, {{"HIP_VISIBLE_DEVICES", "1"}, {"CUDA_VISIBLE_DEVICES", "0"}}) == "1");
  CHECK(shown(0x8086, {{"ZE_AFFINITY_MASK", "2.0,2.1,3"}}) == "223");
}

TEST_CASE("an adapter is nearer on the GPU's own switch than on its root complex or its node") {
  const PciPlace gpu{{"pci0", "root", "outer", "a", "inner", "b", "gpu"}, 0};
  CHECK(distance(gpu, {{"pci0", "root", "outer", "a", "inner", "c", "adapter"}, 0}) == 2);
  CHECK(distance(gpu, {{"pci0", "root", "outer", "d", "adapter"}, 0}) == 4);
  CHECK(distance(gpu, {{"pci0", "other root", "adapter"}, 0}) == kSameRootComplex);
  CHECK(distance(gpu, {{"pci1", "root", "adapter"}, 0}) == kSameNode);
  CHECK(distance(gpu, {{"pci2", "root", "adapter"}, 1}) == kOtherNode);
  CHECK(distance(gpu, {}) == kSameNode);
}

}  // namespace
}  // namespace rdzv::verbs
