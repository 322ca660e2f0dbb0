#include "client/verbs/settings.hpp"

#include <map>
#include <rdma_rendezvous/verbs.hpp>

#include "client/verbs/device.hpp"
#include "tests/verbs/samples.hpp"

namespace rdzv::verbs {
namespace {

using Names = std::vector<DeviceName>;

Variables looking_in(const std::map<std::string, const char*>& variables) {
  return [=](const char* name) { return variables.contains(name) ? variables.at(name) : nullptr; };
}

PortSpec spec(const rdzv_verbs_options& options, const std::string& ibdev,
              const std::map<std::string, const char*>& variables) {
  return read_spec(options, ibdev, looking_in(variables));
}

TEST_CASE("the device comes from the option, then the network file, then the variable") {
  rdzv_verbs_options options = RDZV_VERBS_OPTIONS_INIT;
  const std::map<std::string, const char*> variables{{"RDMA_RENDEZVOUS_DEVICE", "variable:2"}};
  CHECK(spec(options, "", {}).devices.empty());
  CHECK(spec(options, "", variables).devices == Names{{"variable", 2}});
  CHECK(spec(options, "file", variables).devices == Names{{"file"}});
  options.device = "a, b:2,a";
  CHECK(spec(options, "file", variables).devices == Names{{"a"}, {"b", 2}, {"a"}});
}

TEST_CASE("a site's defaults hold unless an option is given, even an option of 0") {
  const std::map<std::string, const char*> site{{"RDMA_RENDEZVOUS_TRAFFIC_CLASS", "0x6a"},
                                                {"RDMA_RENDEZVOUS_SERVICE_LEVEL", "3"},
                                                {"RDMA_RENDEZVOUS_PKEY", "0x8001"}};
  rdzv_verbs_options options = RDZV_VERBS_OPTIONS_INIT;
  CHECK(read_tuning(options, looking_in(site)).traffic_class == 106);
  CHECK(read_tuning(options, looking_in(site)).service_level == 3);
  CHECK(spec(options, "", site).partition.key == 0x8001);
  options.traffic_class = options.service_level = 0;
  options.pkey = 2;
  CHECK(read_tuning(options, looking_in(site)).traffic_class == 0);
  CHECK(read_tuning(options, looking_in(site)).service_level == 0);
  CHECK(spec(options, "", site).partition.key == 2);
  options.pkey_index = 0;
  CHECK(spec(options, "", site).partition.index == 0);
  CHECK_FALSE(spec(options, "", site).partition.key);
}

TEST_CASE("shorter options are read without what lies past their end") {
  rdzv_verbs_options options = RDZV_VERBS_OPTIONS_INIT;
  options.struct_size = offsetof(rdzv_verbs_options, pkey);
  options.rails = 7;
  CHECK(read_shape(read_options(&options)) == Shape{});
}

TEST_CASE("too many rails and an unknown flag are refused") {
  rdzv_verbs_options options = RDZV_VERBS_OPTIONS_INIT;
  options.rails = UINT32_MAX;
  check_mentions(error_of([&] { read_shape(options); }).message, "rails is 4294967295");
  options.flags = 1U << 31;
  CHECK(error_of([&] { read_shape(options); }).code == RDZV_UNSUPPORTED);
}

TEST_CASE("a subnet in the options is not overruled by an index in the environment") {
  rdzv_verbs_options options = RDZV_VERBS_OPTIONS_INIT;
  CHECK(spec(options, "", {{"RDMA_RENDEZVOUS_GID_INDEX", "3"}}).gid_index == 3U);
  options.gid_subnet = "10.0.0.0/8";
  CHECK_FALSE(spec(options, "", {{"RDMA_RENDEZVOUS_GID_INDEX", "3"}}).gid_index);
}

TEST_CASE("a bad variable is refused by name") {
  const rdzv_verbs_options options = RDZV_VERBS_OPTIONS_INIT;
  for (const auto& entry : {std::pair{"RDMA_RENDEZVOUS_GID_INDEX", "256"},
                            {"RDMA_RENDEZVOUS_GID_SUBNET", "eth0"},
                            {"RDMA_RENDEZVOUS_DEVICE", "mlx5_0:0"},
                            {"RDMA_RENDEZVOUS_DEVICE", ":1"},
                            {"RDMA_RENDEZVOUS_DEVICE", "mlx5_0,,mlx5_1"},
                            {"RDMA_RENDEZVOUS_DEVICE", "^mlx5_0"},
                            {"RDMA_RENDEZVOUS_TRAFFIC_CLASS", "256"},
                            {"RDMA_RENDEZVOUS_SERVICE_LEVEL", "16"},
                            {"RDMA_RENDEZVOUS_PKEY", "0"},
                            {"RDMA_RENDEZVOUS_PKEY", "0x"},
                            {"RDMA_RENDEZVOUS_PKEY", "0x18001"}}) {
    const Error error = error_of([&] {
      spec(options, "", {{entry.first, entry.second}});
      read_tuning(options, looking_in({{entry.first, entry.second}}));
    });
    CHECK(error.code == RDZV_INVALID_ARGUMENT);
    check_mentions(error.message, entry.first);
  }
}

TEST_CASE("0 is a value for an option, and what is out of range is refused by name") {
  rdzv_verbs_options options = RDZV_VERBS_OPTIONS_INIT;
  CHECK(read_tuning(options).retry_count == 6);
  options.retry_count = 0;
  CHECK(read_tuning(options).retry_count == 0);
  options.retry_count = 8;
  check_mentions(error_of([&] { read_tuning(options); }).message, "retry_count is 8");
  options.mtu = 1500;
  check_mentions(error_of([&] { read_tuning(options); }).message, "mtu is 1500");
  options.send_depth = -2;
  check_mentions(error_of([&] { read_capacity(options); }).message, "send_depth is -2");
}

TEST_CASE("options that were only zeroed are refused") {
  const rdzv_verbs_options zeroed{};
  check_mentions(error_of([&] { read_options(&zeroed); }).message, "RDZV_VERBS_OPTIONS_INIT");
}

TEST_CASE("options of an implausible size are refused unread") {
  rdzv_verbs_options options = RDZV_VERBS_OPTIONS_INIT;
  options.struct_size = size_t{1} << 30;
  CHECK(error_of([&] { read_options(&options); }).code == RDZV_INVALID_ARGUMENT);
}

TEST_CASE("longer options are taken only while their new members are unset") {
  struct {
    rdzv_verbs_options known = RDZV_VERBS_OPTIONS_INIT;
    uint64_t later = 0;
  } newer;
  newer.known.struct_size = sizeof newer;
  newer.known.mtu = 512;
  CHECK(read_options(&newer.known).mtu == 512);
  newer.later = 1;
  CHECK(error_of([&] { read_options(&newer.known); }).code == RDZV_UNSUPPORTED);
}

TEST_CASE("peers are a braced list, which may be empty, and all ranks if they are not set") {
  using Options = rdma_rendezvous::verbs::Options;
  using List = std::vector<Rank>;
  const auto listed = [](const Options& options) {
    const rdzv_verbs_options c = options.to_c();
    return c.peers == nullptr ? std::nullopt : std::optional(List(c.peers, c.peers + c.peer_count));
  };
  const Rank next = 3;
  CHECK(listed({.peers = {next}}) == List{3});
  CHECK(listed({.peers = {0}}) == List{0});
  CHECK(listed({.peers = {1, 2}}) == List{1, 2});
  CHECK(listed({.peers = List{1, 2}}) == List{1, 2});
  CHECK(listed({.peers = {}}) == List{});
  CHECK_FALSE(listed({.mtu = 1024}));
  Options assigned;
  CHECK_FALSE(listed(assigned));
  assigned.peers = {};
  CHECK(listed(assigned) == List{});
}

TEST_CASE("a registration that no device would take is refused with its reason") {
  alignas(2) char memory[2];
  const auto refusal = [&](size_t size, const Tuning& tuning) {
    return error_of([&] { register_memory(nullptr, memory + 1, size, tuning); }).message;
  };
  check_mentions(refusal(0, {}), "0 bytes");
  check_mentions(refusal(1, {.access = IBV_ACCESS_REMOTE_WRITE}), "IBV_ACCESS_LOCAL_WRITE");
  check_mentions(refusal(1, {.access = IBV_ACCESS_REMOTE_ATOMIC}), "IBV_ACCESS_LOCAL_WRITE");
  check_mentions(refusal(1, {.access = IBV_ACCESS_ZERO_BASED}), "page boundary");
}

}  // namespace
}  // namespace rdzv::verbs
