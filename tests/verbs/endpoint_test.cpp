#include <cstring>
#include <rdma_rendezvous/verbs.hpp>

#include "client/verbs/queue_pair.hpp"
#include "tests/verbs/samples.hpp"

namespace rdzv::verbs {
namespace {

TEST_CASE("an endpoint's JSON is stable, and reads back the same") {
  Endpoint endpoint = roce("10.0.0.1");
  endpoint.gid_index = 3;
  endpoint.regions[endpoint.region_count++] = {0xffff800000001000, 1ULL << 40, UINT32_MAX};
  const std::string text =
      R"({"num":17,"lid":0,"psn":100,"link_layer":"ethernet","gid":"10.0.0.1","gid_type":"roce_v2",)"
      R"("gid_index":3,"mtu":4096,"read_depth":16,"host":"eth","device":"mlx5_0","port":1,)"
      R"("regions":[{"addr":"0xffff800000001000","length":1099511627776,"rkey":4294967295}]})";
  CHECK(to_json(endpoint) == text);
  CHECK(to_json(endpoint_from_json(text)) == text);
}

TEST_CASE("every link and flag survives JSON") {
  for (const auto link : {RDZV_VERBS_INFINIBAND, RDZV_VERBS_ROCE_V1, RDZV_VERBS_ROCE_V2}) {
    for (uint32_t flags = 0; flags < 8; flags++) {
      Endpoint endpoint = endpoint_on(link, "fe80::2:c903:1:2", 7, "a\"b");
      endpoint.flags = flags;
      const Endpoint read = endpoint_from_json(to_json(endpoint));
      CHECK(read.link == link);
      CHECK(read.flags == flags);
      CHECK(gid_of(read) == gid_of(endpoint));
      CHECK(std::string(read.host) == "a\"b");
    }
  }
}

TEST_CASE("a vector of endpoints travels as a JSON array") {
  using Public = rdma_rendezvous::verbs::Endpoint;
  using Codec = rdma_rendezvous::Codec<std::vector<Public>>;
  std::vector<Public> endpoints{Public::copy_of(roce("10.0.0.1")), Public::copy_of(infiniband(7))};
  endpoints[0].regions[endpoints[0].region_count++] = {1, 2, 3};
  endpoints[1].flags = RDZV_VERBS_DATAGRAM;
  endpoints[1].qkey = 99;
  endpoints[1].pkey = 0x8001;
  const std::string text = Codec::encode(endpoints);
  CHECK(Codec::kind == RDZV_JSON);
  CHECK(text == "[" + endpoints[0].to_json() + "," + endpoints[1].to_json() + "]");
  CHECK(Codec::encode(Codec::decode(text)) == text);
  CHECK(Codec::decode(text).at(1).qkey == 99);
  CHECK(Codec::decode(text).at(1).pkey == 0x8001);
  CHECK(Codec::decode(Codec::encode({})).empty());
  CHECK(error_of([&] { endpoints_from_json(endpoints[0].to_json()); }).code == RDZV_BAD_JSON);
  CHECK(error_of([] { endpoints_from_json(R"({"connect_all":1,"failure":"no GPU"})"); }).code ==
        RDZV_PEER_FAILED);
}

TEST_CASE("ibverbs-rs's endpoint is InfiniBand on port 1 with PSN 0") {
  const Endpoint endpoint = endpoint_from_json(R"({"lid": 9, "num": 88, "later": [[[[1]]]]})");
  CHECK(endpoint.qp_num == 88);
  CHECK(endpoint.lid == 9);
  CHECK(endpoint.psn == 0);
  CHECK(endpoint.port == 1);
  CHECK(endpoint.link == RDZV_VERBS_INFINIBAND);
  CHECK(to_json(infiniband(9)).starts_with(R"({"num":17,"lid":9,)"));
}

TEST_CASE("a bad endpoint is refused by the key at fault") {
  const auto with = [](const std::string& more) { return R"({"num":1,"lid":1,)" + more + "}"; };
  const std::vector<std::pair<std::string, std::string>> cases{
      {"[]", "not a JSON object"},
      {"{", "not an RDMA endpoint"},
      {R"({"lid":1})", "no \"num\""},
      {R"({"num":16777216,"lid":1})", "\"num\""},
      {R"({"num":"1","lid":1})", "\"num\""},
      {R"({"num":1,"lid":-1})", "\"lid\""},
      {with(R"("psn":1.5)"), "\"psn\""},
      {with(R"("mtu":1500)"), "\"mtu\" is 1500"},
      {with(R"("gid":"node1")"), "\"gid\""},
      {with(R"("gid":[1])"), "\"gid\" is not a string"},
      {with(R"("needs_grh":1)"), "\"needs_grh\""},
      {with(R"("link_layer":"infiniband","gid_type":"roce_v2")"), "no link has"},
      {with(R"("regions":[0,0,0,0,0,0,0,0,0])"), "at most 8"},
      {with(R"("regions":[{"addr":"0x","length":1,"rkey":1}])"), "\"addr\""},
      {with(R"("regions":[{"addr":4096,"length":1}])"), "no \"rkey\""},
  };
  for (const auto& entry : cases) {
    const Error error = error_of([&] { endpoint_from_json(entry.first); });
    CHECK(error.code == RDZV_BAD_JSON);
    check_mentions(error.message, entry.second);
  }
}

TEST_CASE("a long host name is cut, not overrun") {
  const std::string text = R"({"num":1,"lid":1,"host":")" + std::string(500, 'h') + "\"}";
  CHECK(std::strlen(endpoint_from_json(text).host) == 63);
}

TEST_CASE("the C functions respect the size of the caller's struct") {
  struct {
    Endpoint known = RDZV_VERBS_ENDPOINT_INIT;
    uint64_t later = 42;
  } newer;
  newer.known.struct_size = sizeof newer;
  const std::string text = R"({"num":5,"lid":6})";
  CHECK(rdzv_verbs_endpoint_from_json(text.data(), text.size(), &newer.known, nullptr) == RDZV_OK);
  CHECK(newer.known.qp_num == 5);
  CHECK(newer.known.struct_size == sizeof newer);
  CHECK(newer.later == 42);

  Endpoint zeroed{};
  CHECK(rdzv_verbs_endpoint_from_json(text.data(), text.size(), &zeroed, nullptr) ==
        RDZV_INVALID_ARGUMENT);
  char* json = nullptr;
  newer.known.region_count = RDZV_VERBS_MAX_REGIONS + 1;
  CHECK(rdzv_verbs_endpoint_to_json(&newer.known, &json, nullptr) == RDZV_INVALID_ARGUMENT);
  CHECK(rdzv_verbs_connect_all(nullptr, nullptr, nullptr, nullptr, nullptr) ==
        RDZV_INVALID_ARGUMENT);
}

TEST_CASE("the C++ endpoint has a codec, and holds a bounded number of regions") {
  using Public = rdma_rendezvous::verbs::Endpoint;
  using Codec = rdma_rendezvous::Codec<Public>;
  Public endpoint = Codec::decode(R"({"num":5,"lid":6})");
  const ibv_mr region{.addr = &endpoint, .length = 8, .rkey = 77};
  for (int i = 0; i < RDZV_VERBS_MAX_REGIONS; i++) endpoint.add_region(region);
  CHECK_THROWS_AS(endpoint.add_region(region), rdma_rendezvous::Error);
  CHECK(Codec::decode(Codec::encode(endpoint)).region(7).rkey == 77);
  CHECK_THROWS_AS(rdma_rendezvous::verbs::compare({endpoint, Public()}), rdma_rendezvous::Error);
}

TEST_CASE("a region is shown at the address given, and one that was not shown is refused") {
  rdma_rendezvous::verbs::Endpoint endpoint;
  CHECK_THROWS_WITH(endpoint.region(), doctest::Contains("no region 0: its rank showed 0"));
  const ibv_mr memory{.addr = &endpoint, .length = 8, .rkey = 77};
  endpoint.add_region(memory);
  endpoint.add_region(memory, 0);
  CHECK(endpoint.region().address == reinterpret_cast<uintptr_t>(&endpoint));
  CHECK(endpoint.region(1).address == 0);
  CHECK_THROWS_AS(endpoint.region(2), rdma_rendezvous::Error);
}

TEST_CASE("a blank remote endpoint is called blank") {
  ibv_qp qp{.qp_num = 17, .qp_type = IBV_QPT_RC};
  const Endpoint blank = RDZV_VERBS_ENDPOINT_INIT;
  check_mentions(error_of([&] { connect(qp, roce("10.0.0.1"), blank, {}); }).message, "is blank");
}

}  // namespace
}  // namespace rdzv::verbs
