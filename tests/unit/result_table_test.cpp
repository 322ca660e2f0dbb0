#include "proto/result_table.hpp"

#include <doctest/doctest.h>

#include "arbitrary.hpp"
#include "common/parse_error.hpp"
#include "tests/unit/encoded_table.hpp"

using namespace rdzv;
using namespace std::string_literals;

namespace {

// On odd ranks, so that there are gaps to look up.
std::vector<Part> some_parts(Arbitrary& arbitrary) {
  std::vector<Part> parts(arbitrary.below(12));
  for (size_t i = 0; i < parts.size(); i++) {
    arbitrary(parts[i]);
    parts[i].rank = 2 * i + 1;
  }
  return parts;
}

}  // namespace

TEST_CASE("a result table is these bytes") {
  const std::array<uint32_t, 10> head{2, 0, 3, 1, 2, 5, 9, 0, 8, 6};
  CHECK(encode_result_table({{3, Kind::kJson, Bytes("[]")}, {9, Kind::kBytes, Bytes("12345678")}})
            .flatten() == std::string(reinterpret_cast<const char*>(head.data()), sizeof head) +
                              "[]\0\0\0\0\0\0"s + "12345678" + std::string(8, '\0'));
}

TEST_CASE("any parts come out of a result table aligned and terminated") {
  for (uint64_t seed = 0; seed < 300; seed++) {
    CAPTURE(seed);
    Arbitrary arbitrary(seed);
    const std::vector<Part> parts = some_parts(arbitrary);
    const std::string bytes = encode_result_table(parts).flatten();
    const ResultTable table(bytes);
    REQUIRE(table.count() == parts.size());
    for (const Part& part : parts) {
      const ResultTable::Entry entry = table.from(part.rank).value();
      const size_t offset = entry.data.data() - bytes.data();
      REQUIRE(Part{entry.rank, entry.kind, Bytes(std::string(entry.data))} == part);
      REQUIRE(offset % 8 == 0);
      REQUIRE(bytes.at(offset + entry.data.size()) == '\0');
      REQUIRE_FALSE(table.from(part.rank - 1));
      REQUIRE_FALSE(table.from(part.rank + 1));
    }
  }
}

TEST_CASE("a damaged result table is refused, or stays within its bytes") {
  for (uint64_t seed = 0; seed < 1000; seed++) {
    CAPTURE(seed);
    Arbitrary arbitrary(seed);
    const std::string bytes =
        arbitrary.damaged(encode_result_table(some_parts(arbitrary)).flatten());
    ResultTable table;
    try {
      table = ResultTable(bytes);
    } catch (const ParseError&) {
      continue;
    }
    for (size_t i = 0; i < table.count(); i++) {
      const std::string_view data = table.at(i).data;
      REQUIRE(data.data() - bytes.data() + data.size() < bytes.size());
    }
  }
}
